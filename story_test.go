package weir_test

import (
	"testing"
	"time"

	"github.com/weir/weir"
)

// boundary is t = 0 in the tests: the start of a window of any length that they use.
var boundary = time.Unix(0, 0).Add(50 * 365 * day)

const (
	day = 24 * time.Hour
	key = "alice"
)

// A story is a limiter on a clock that the test moves.
type story struct {
	*testing.T
	lim *weir.Limiter
	now *time.Time
}

func tell(t *testing.T, limit weir.Limit, options ...weir.Option) story {
	t.Helper()
	return story{T: t, now: new(boundary)}.another("test", limit, options...)
}

// another returns a second limiter on the same clock.
func (s story) another(name string, limit weir.Limit, options ...weir.Option) story {
	s.Helper()
	s.lim = mustNew(s.T, name, limit, append(options, weir.WithClock(func() time.Time { return *s.now }))...)
	return s
}

func (s story) withCount(count int64) story {
	s.lim = s.lim.WithCount(count)
	return s
}

func (s story) at(seconds float64) story {
	*s.now = boundary.Add(time.Duration(seconds * float64(time.Second)).Round(time.Microsecond))
	return s
}

func (s story) ask(cost int64) weir.Decision {
	s.Helper()
	d, err := s.lim.AllowN(s.Context(), key, cost)
	if err != nil {
		s.Fatal(err)
	}
	return d
}

func (s story) peek() weir.Decision {
	s.Helper()
	d, err := s.lim.Peek(s.Context(), key)
	if err != nil {
		s.Fatal(err)
	}
	return d
}

// send makes n requests and returns how many were admitted.
func (s story) send(n int) (admitted int) {
	s.Helper()
	for range n {
		if s.ask(1).Allowed {
			admitted++
		}
	}
	return admitted
}

// passes checks that exactly n more requests are admitted.
func (s story) passes(n int) {
	s.Helper()
	expect(s.T, "admitted", s.send(n+3), n)
}

func (s story) refusedFor(retry time.Duration) {
	s.Helper()
	if d := s.ask(1); d.Allowed || d.Remaining != 0 || d.RetryAfter != retry {
		s.Fatalf("got %+v, want a refusal for %v", d, retry)
	}
}

func (s story) reserve(cost int64) *weir.Reservation {
	s.Helper()
	r, err := s.lim.Reserve(s.Context(), key, cost)
	if err != nil || !r.Allowed {
		s.Fatalf("reserving %d: %+v, %v", cost, r.Decision, err)
	}
	return r
}

func mustNew(tb testing.TB, name string, limit weir.Limit, options ...weir.Option) *weir.Limiter {
	tb.Helper()
	lim, err := weir.New(name, limit, options...)
	must(tb, err)
	return lim
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func expect[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func per(count int64, window time.Duration, a weir.Algorithm) weir.Limit {
	return weir.Limit{Count: count, Window: window, Algorithm: a}
}

// each runs test for the given algorithms, or for all.
func each(t *testing.T, test func(*testing.T, weir.Algorithm), algorithms ...weir.Algorithm) {
	t.Helper()
	if len(algorithms) == 0 {
		algorithms = weir.Algorithms()
	}
	for _, a := range algorithms {
		t.Run(a.String(), func(t *testing.T) { test(t, a) })
	}
}
