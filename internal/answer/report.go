// Package answer turns a limiter's decision into an HTTP response: the headers,
// the refusal, the wait for a turn, and the wrapper that sees the final status.
package answer

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"github.com/weir/weir"
)

// Header names, in the form that keys an http.Header.
const (
	LimitHeader      = "X-Ratelimit-Limit"
	RemainingHeader  = "X-Ratelimit-Remaining"
	ResetHeader      = "X-Ratelimit-Reset"
	RateLimitHeader  = "Ratelimit"
	PolicyHeader     = "Ratelimit-Policy"
	RetryAfterHeader = "Retry-After"
)

// A Family is a set of rate limit headers.
type Family uint8

// The families.
const (
	Legacy Family = 1 << iota // X-RateLimit-Limit, -Remaining and -Reset
	IETF                      // RateLimit and RateLimit-Policy
)

// A Quota is where a client stands under one limit.
type Quota struct {
	Name     string // of the policy; "" means the limiter's
	Limiter  *weir.Limiter
	Decision weir.Decision
}

// Refunded makes the quota show that cost was given back.
func (q *Quota) Refunded(cost int64) {
	if d := &q.Decision; q.Limiter != nil && q.Limiter.Limit().Algorithm != weir.LeakyBucket {
		d.Used = max(d.Used-cost, 0)
		if d.Remaining = min(d.Remaining+cost, d.Limit); d.Remaining == d.Limit {
			d.RefillAfter, d.ResetAfter = 0, 0
		}
	}
}

// A Report is what a response tells a client about its limits.
type Report struct {
	Omit     Family
	Tightest Quota   // for the legacy headers; without a Limiter, nothing is written
	All      []Quota // for the IETF headers; nil means Tightest alone
}

// Elapsed makes the report's times count from d after the decision, as they
// should for a request that was held.
func (r *Report) Elapsed(d time.Duration) {
	r.Tightest.elapsed(d)
	for i := range r.All {
		r.All[i].elapsed(d)
	}
}

func (q *Quota) elapsed(d time.Duration) {
	q.Decision.RefillAfter = max(q.Decision.RefillAfter-d, 0)
	q.Decision.ResetAfter = max(q.Decision.ResetAfter-d, 0)
}

// SetHeaders adds the report to h. Of two sets of legacy headers the stricter
// stays, and the IETF headers, being lists, grow. Each ends up on one line.
func (r *Report) SetHeaders(h http.Header) { r.setHeaders(h, sinceEpoch()) }

func (r *Report) setHeaders(h http.Header, decided time.Duration) {
	if !r.Tightest.Decision.Allowed && r.Tightest.Limiter != nil && r.Omit&Legacy == 0 && len(h) > 0 {
		delete(h, RemainingHeader) // nothing is stricter than a refusal
	}
	r.newResponse(decided).setHeaders(h)
}

// newResponse returns a response with the headers written out. One allocation
// holds both, and its size is most of what a request costs.
func (r *Report) newResponse(decided time.Duration) *response {
	switch {
	case r.Tightest.Limiter == nil || r.Omit == Legacy|IETF:
		return new(response)
	case r.Omit == IETF:
		x := new(struct { // 128 bytes
			response
			values legacyValues
			text   [40]byte
		})
		x.legacy = &x.values
		x.values.format(&r.Tightest, decided, x.text[:])
		return &x.response
	}
	x := new(struct { // 224 bytes
		response
		legacyValues
		listValues
		text [104]byte
	})
	free := x.text[:]
	if r.Omit&Legacy == 0 {
		x.legacy, free = &x.legacyValues, x.format(&r.Tightest, decided, free)
	}
	x.lists = &x.listValues
	x.listValues[0], free = freeze(r.appendList(free[:0], false))
	x.listValues[1], _ = freeze(r.appendList(free, true))
	return &x.response
}

// freeze returns b as a string without copying it, and the free room after it.
// The caller must not write to b again.
func freeze(b []byte) (text string, free []byte) {
	return unsafe.String(unsafe.SliceData(b), len(b)), b[len(b):]
}

func (r *Report) appendList(b []byte, isPolicy bool) []byte {
	if len(r.All) == 0 {
		return r.Tightest.appendItem(b, isPolicy)
	}
	const usualItemBytes = 40
	b = slices.Grow(b, usualItemBytes*len(r.All))
	for i := range r.All {
		if i > 0 {
			b = append(b, ", "...)
		}
		b = r.All[i].appendItem(b, isPolicy)
	}
	return b
}

func (q *Quota) appendItem(b []byte, isPolicy bool) []byte {
	b = appendQuoted(b, cmp.Or(q.Name, q.Limiter.Name()))
	if isPolicy {
		return appendPolicy(b, q.Limiter.Limit())
	}
	d := &q.Decision
	b = strconv.AppendInt(append(b, ";r="...), d.Remaining, 10)
	refill := d.RefillAfter
	if d.RetryAfter > 0 && (refill == 0 || refill > d.RetryAfter) {
		refill = d.RetryAfter
	}
	if refill > 0 {
		b = strconv.AppendInt(append(b, ";t="...), Seconds(refill), 10)
	}
	return b
}

// appendPolicy leaves out a window that is not a whole number of seconds, which
// the header cannot state.
func appendPolicy(b []byte, limit weir.Limit) []byte {
	b = strconv.AppendInt(append(b, ";q="...), limit.Count, 10)
	if limit.Calendar == 0 && limit.Window%time.Second == 0 {
		b = strconv.AppendInt(append(b, ";w="...), Seconds(limit.Window), 10)
	}
	return b
}

// appendQuoted writes an RFC 9651 String, percent-encoding what one cannot hold.
func appendQuoted(b []byte, text string) []byte {
	const hex = "0123456789ABCDEF"
	b = append(b, '"')
	for _, c := range []byte(text) {
		switch {
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		case c < ' ' || c > '~':
			b = append(b, '%', hex[c>>4], hex[c&15])
		default:
			b = append(b, c)
		}
	}
	return append(b, '"')
}

// Seconds returns d in whole seconds, rounded up.
func Seconds(d time.Duration) int64 {
	seconds := int64(d / time.Second)
	if d%time.Second > 0 {
		seconds++
	}
	return seconds
}
