// Package answer turns a limiter's decision into an HTTP response: the headers,
// the refusal, the wait for a turn, and the wrapper that sees the final status.
package answer

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"strings"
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
		d.Remaining = min(d.Remaining+cost, d.Limit)
	}
}

// A Report is what a response tells a client about its limits.
type Report struct {
	Omit     Family
	Tightest Quota   // for the legacy headers; without a Limiter, nothing is written
	All      []Quota // for the IETF headers; nil means Tightest alone
}

// SetHeaders adds the report to h. Of two sets of legacy headers the stricter
// stays, and the IETF headers, being lists, grow. Each ends up on one line.
func (r *Report) SetHeaders(h http.Header) {
	if r.Tightest.Limiter != nil {
		r.write(h, new(room))
	}
}

// A room holds the header values of one response, so that they need no
// allocations of their own. It must be written only once.
type room struct {
	values [5]string
	text   [88]byte // enough for one policy with a short name
}

func (r *Report) write(h http.Header, room *room) {
	text := room.text[:0]
	// Taking a value moves text past its bytes, which so never change again.
	take := func(i int, value []byte) []string {
		room.values[i], text = unsafe.String(unsafe.SliceData(value), len(value)), value[len(value):]
		return room.values[i : i+1 : i+1]
	}
	isEmpty := len(h) == 0
	if r.Omit&Legacy == 0 {
		d := &r.Tightest.Decision
		reset := epochSecondsAfter(d.ResetAfter)
		if isEmpty || !keepStricter(h, d, reset) {
			h[LimitHeader] = take(0, strconv.AppendInt(text, d.Limit, 10))
			h[RemainingHeader] = take(1, strconv.AppendInt(text, d.Remaining, 10))
			h[ResetHeader] = take(2, strconv.AppendInt(text, reset, 10))
		}
	}
	if r.Omit&IETF == 0 {
		var states, policies []string
		if !isEmpty {
			states, policies = h[RateLimitHeader], h[PolicyHeader]
		}
		h[RateLimitHeader] = take(3, r.appendList(text, states, false))
		h[PolicyHeader] = take(4, r.appendList(text, policies, true))
	}
}

// keepStricter reports whether h already has legacy headers that tell the client
// more than d does. If so, it leaves one line of each.
func keepStricter(h http.Header, d *weir.Decision, reset int64) bool {
	lines := h[RemainingHeader]
	if len(lines) == 0 || !d.Allowed {
		return false
	}
	least, line := int64(math.MaxInt64), 0
	for i, value := range lines {
		if n, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64); err == nil && n < least {
			least, line = n, i
		}
	}
	if least > d.Remaining {
		return false
	}
	for _, name := range [...]string{LimitHeader, RemainingHeader, ResetHeader} {
		if values := h[name]; len(values) > 1 {
			h[name] = []string{values[min(line, len(values)-1)]}
		}
	}
	if least < d.Remaining {
		return true
	}
	other, err := strconv.ParseInt(h.Get(ResetHeader), 10, 64)
	if err == nil && other < yearSeconds {
		other += time.Now().Unix() // some servers send the seconds left
	}
	return err == nil && other >= reset
}

const yearSeconds = 366 * 24 * 60 * 60

// appendList writes the lines that a list already has, then an item for each quota.
func (r *Report) appendList(b []byte, lines []string, isPolicy bool) []byte {
	for _, line := range lines {
		if line != "" {
			b = append(append(b, line...), ", "...)
		}
	}
	if len(r.All) == 0 {
		return r.Tightest.appendItem(b, isPolicy)
	}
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

func epochSecondsAfter(d time.Duration) int64 {
	now := time.Now()
	return now.Unix() + int64(d/time.Second) + Seconds(time.Duration(now.Nanosecond())+d%time.Second)
}
