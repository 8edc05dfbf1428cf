package answer

import (
	"encoding/binary"
	"math"
	"math/bits"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

// legacyValues are those of X-RateLimit-Limit, -Remaining and -Reset.
type legacyValues [3]string

// format writes the values into the end of room, and returns what is left of it.
func (v *legacyValues) format(q *Quota, decided time.Duration, room []byte) []byte {
	v[2], room = decimal(q.resetAt(decided), room)
	v[1], room = decimal(q.Decision.Remaining, room)
	v[0], room = decimal(q.Decision.Limit, room)
	return room
}

// resetAt returns when the whole quota is back, in seconds since the Unix epoch.
func (q *Quota) resetAt(decided time.Duration) int64 {
	d := &q.Decision
	if d.RefillAfter == d.ResetAfter && !d.Banned && endsOnASecond(q.Limiter) {
		// Our clock was read a moment after the limiter's, so rounding up would name
		// the second after the window's end.
		decided -= time.Second / 2
	}
	// A debt can make ResetAfter too long to add whole.
	return int64(d.ResetAfter/time.Second) + Seconds(decided+d.ResetAfter%time.Second)
}

func endsOnASecond(lim *weir.Limiter) bool {
	limit := lim.Limit()
	return limit.Algorithm == weir.FixedWindow && limit.Window%time.Second == 0
}

// decimal writes n, which is not negative, into the end of room. Unlike strconv,
// it does not copy the digits once it has them.
func decimal(n int64, room []byte) (text string, left []byte) {
	const asciiZeros = 0x30_30_30_30_30_30_30_30
	for i, rest := len(room)-8, uint64(n); i >= 0; i -= 8 {
		digits := eightDigits(rest % 1e8)
		binary.LittleEndian.PutUint64(room[i:], digits|asciiZeros)
		if rest /= 1e8; rest == 0 {
			i += min(bits.TrailingZeros64(digits)/8, 7) // past the leading zeros
			text, _ = freeze(room[i:])
			return text, room[:i:i]
		}
	}
	return strconv.FormatInt(n, 10), nil
}

// eightDigits returns the digits of n, one to a byte and the first in the lowest.
// Each step halves every field at once, dividing by means of a multiplication.
func eightDigits(n uint64) uint64 {
	if n < 100 {
		return n/10<<48 | n%10<<56
	}
	fours := n/10_000 | n%10_000<<32
	hundreds := fours * 10486 >> 20 & 0x0000007f_0000007f
	twos := hundreds | (fours-100*hundreds)<<16
	tens := twos * 103 >> 10 & 0x000f_000f_000f_000f
	return tens | (twos-10*tens)<<8
}

// set skips the look-up if the caller knows that h is empty.
func (v *legacyValues) set(h http.Header, isEmpty bool) {
	if isEmpty || h[RemainingHeader] == nil || !v.yieldTo(h) {
		h[LimitHeader], h[RemainingHeader], h[ResetHeader] = v[0:1:1], v[1:2:2], v[2:3:3]
	}
}

// yieldTo reports whether h has stricter values: fewer remaining, or as many for
// longer. If it has several sets, it is left with the strictest.
func (v *legacyValues) yieldTo(h http.Header) bool {
	remaining, line := int64(math.MaxInt64), 0
	for i, value := range h[RemainingHeader] {
		if n := parseOr(value, math.MaxInt64); n < remaining {
			remaining, line = n, i
		}
	}
	for _, name := range [...]string{LimitHeader, RemainingHeader, ResetHeader} {
		if values := h[name]; len(values) > 1 {
			h[name] = []string{values[min(line, len(values)-1)]}
		}
	}
	if ours := parseOr(v[1], 0); remaining != ours {
		return remaining < ours
	}
	reset := parseOr(h.Get(ResetHeader), 0)
	if reset <= int64(weir.MaxWindow/time.Second) { // some servers send the seconds left
		reset += time.Now().Unix()
	}
	return reset >= parseOr(v[2], 0)
}

func parseOr(text string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil {
		return n
	}
	return otherwise
}

// listValues are those of RateLimit and RateLimit-Policy.
type listValues [2]string

func (v *listValues) set(h http.Header, isEmpty bool) {
	for i, name := range [...]string{RateLimitHeader, PolicyHeader} {
		value := v[i : i+1 : i+1]
		if !isEmpty && h[name] != nil {
			items := slices.DeleteFunc(slices.Concat(h[name], value), func(line string) bool { return line == "" })
			value = []string{strings.Join(items, ", ")}
		}
		h[name] = value
	}
}

// wallClock tells the time from the monotonic clock, which costs half of time.Now,
// and checks it against the system's once a second.
var wallClock = struct {
	base              time.Time
	offset, checkedAt atomic.Int64 // nanoseconds
}{base: time.Now().Add(-time.Hour)}

// sinceEpoch returns the time now.
func sinceEpoch() time.Duration {
	c := &wallClock
	elapsed := time.Since(c.base)
	if (elapsed - time.Duration(c.checkedAt.Load())).Abs() > time.Second {
		now := time.Now()
		c.offset.Store(now.UnixNano() - int64(now.Sub(c.base)))
		c.checkedAt.Store(int64(elapsed))
	}
	return time.Duration(c.offset.Load()) + elapsed
}
