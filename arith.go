package weir

import (
	"math"
	"math/bits"
	"time"
)

// Inside the package, times are microseconds since the Unix epoch and spans
// are microseconds.
const (
	// forever is where spans saturate: 142 years, so that a time plus a span is
	// still exact in the doubles of a Redis script.
	forever = 1 << 52
	// longAgo is before any time that a clock gives.
	longAgo = -1 << 60
)

func toDuration(span int64) time.Duration {
	if span >= forever {
		return math.MaxInt64
	}
	return micros(span)
}

// micros is toDuration for a span that cannot saturate.
func micros(span int64) time.Duration { return time.Duration(span) * time.Microsecond }

// toMicros rounds up, so that no window or ban is shorter than was asked.
func toMicros(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/time.Microsecond) + 1
}

// mulAddDiv divides a×b + c by d, in 128 bits. No argument is negative. The
// quotient saturates at forever, as it does when d is 0.
func mulAddDiv(a, b, c, d int64) (quotient, remainder int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(c), 0)
	if hi += carry; hi >= uint64(d) {
		return forever, 0
	}
	q, r := bits.Div64(hi, lo, uint64(d))
	return int64(min(q, forever)), int64(r)
}

// floorMod is t mod m, not negative even for times before 1970.
func floorMod(t, m int64) int64 {
	r := t % m
	if r < 0 {
		r += m
	}
	return r
}
