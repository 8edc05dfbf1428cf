package crossstore

import (
	"math/bits"
	"math/rand/v2"
	"time"
	_ "time/tzdata"

	"github.com/weir/weir"
)

// A schedule is a random life of a few limits on a few keys.
type schedule struct {
	rules []rule
	moves []move
}

type rule struct {
	limit weir.Limit
	ban   time.Duration
}

type verb string

const (
	allow   verb = "allow"
	peek    verb = "peek"
	reserve verb = "reserve"
	cancel  verb = "cancel"
	settle  verb = "settle"
	renew   verb = "renew"
	reset   verb = "reset"
)

type move struct {
	at      time.Time
	verb    verb
	charges []charge
	pick    int // how many open reservations back to end
}

type charge struct {
	rule        int
	key         string
	count, cost int64
	trueCost    int64 // for a settlement
}

// stepBack is how far a clock may fall behind its furthest reading. The memory
// store may forget a key a second after it expires, which a longer step would show.
const stepBack = 900 * time.Millisecond

var (
	firstStart = time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	lastMove   = time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC)
)

type dice struct{ *rand.Rand }

func oneOf[T comparable](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// upTo returns 1 to most, with small and large magnitudes alike.
func (d dice) upTo(most int64) int64 {
	return 1 + d.Int64N(max(most>>d.IntN(bits.Len64(uint64(most))+1), 1))
}

func (d dice) span(most time.Duration) time.Duration {
	return time.Duration(d.upTo(most.Microseconds())) * time.Microsecond
}

func (d dice) count() int64 {
	return oneOf(d, 1, 2, 5, 10, 64, 65, 100, 1000, d.upTo(weir.MaxCount), weir.MaxCount-1, weir.MaxCount)
}

func (d dice) rule(algorithm weir.Algorithm) rule {
	odd := max(d.span(weir.MaxWindow), weir.MinWindow)
	window := oneOf(d, weir.MinWindow, time.Second, time.Minute, odd, odd, weir.MaxWindow-time.Microsecond, weir.MaxWindow)
	r := rule{limit: weir.Limit{Count: d.count(), Window: window, Algorithm: algorithm}}
	if d.oneIn(4) {
		r.ban = d.span(min(3*window, weir.MaxWindow))
	}
	switch {
	case algorithm >= weir.TokenBucket && d.oneIn(2):
		r.limit.Burst = d.count()
	case algorithm == weir.FixedWindow && d.oneIn(2):
		// These have changed their clocks at midnight, by half an hour, or by a whole day.
		zone, err := time.LoadLocation(oneOf(d, "UTC", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"))
		if err != nil {
			panic(err) // the zones are compiled in
		}
		r.limit.Window, r.limit.Calendar, r.limit.Zone = 0, oneOf(d, weir.CalendarDay, weir.CalendarMonth), zone
	}
	return r
}

// newSchedule has algorithm as its first rule, which most moves use.
func newSchedule(algorithm weir.Algorithm, seed uint64, moves int) schedule {
	d := dice{rand.New(rand.NewPCG(uint64(algorithm), seed))}
	s := schedule{rules: []rule{d.rule(algorithm), d.rule(oneOf(d, weir.Algorithms()...))}}
	// A steady schedule piles up small costs within one window, to fill the entries.
	steady := d.oneIn(3)
	now := firstStart.Add(time.Duration(d.Int64N(30*365*24*3600e6)) * time.Microsecond)
	furthest := now
	for range moves {
		if next := d.later(now, s.rules[0].limit, steady); next.Before(lastMove) && furthest.Sub(next) < stepBack {
			now = next
		}
		if now.After(furthest) {
			furthest = now
		}
		m := move{at: now, verb: d.verb(steady), pick: int(d.upTo(16)) - 1, charges: []charge{d.charge(s, 0, steady)}}
		for len(m.charges) < 4 && d.oneIn(5) {
			m.charges = append(m.charges, d.charge(s, d.IntN(len(s.rules)), steady))
		}
		s.moves = append(s.moves, m)
	}
	return s
}

func (d dice) verb(steady bool) verb {
	if !steady && d.oneIn(40) {
		return reset
	}
	return oneOf(d, allow, allow, allow, allow, allow, reserve, reserve, reserve, peek, cancel, settle, renew)
}

func (d dice) later(now time.Time, limit weir.Limit, steady bool) time.Time {
	window := limit.Window
	var boundary time.Time
	if limit.Calendar != 0 {
		boundary = limit.Calendar.Next(now, limit.Zone)
		window = 24 * time.Hour
	} else {
		boundary = time.UnixMicro((now.UnixMicro()/window.Microseconds() + 1) * window.Microseconds())
	}
	nudge := time.Duration(d.IntN(3)-1) * time.Microsecond
	switch n := d.IntN(24); {
	case n < 3:
		return now
	case n == 3:
		return now.Add(-d.span(min(stepBack, window)))
	case steady || n < 14:
		return now.Add(time.Duration(d.Int64N(window.Microseconds()/50)) * time.Microsecond)
	case n == 14:
		return boundary.Add(nudge)
	case n == 15:
		return now.Add(window + nudge)
	}
	return now.Add(d.span(2 * window))
}

func (d dice) charge(s schedule, rule int, steady bool) charge {
	limit := s.rules[rule].limit
	c := charge{rule: rule, key: "alice", count: limit.Count}
	if d.oneIn(8) {
		c.key = "{\x00\xff}"
	}
	if d.oneIn(12) {
		c.count = oneOf(d, 0, d.count(), limit.Count/2, min(2*limit.Count, weir.MaxCount))
	}
	capacity := limit.Capacity()
	if steady {
		c.cost, c.trueCost = d.upTo(1+capacity/200), d.upTo(1+capacity/200)
		return c
	}
	c.cost = oneOf(d, 0, 1, 1, 1, d.upTo(capacity), d.upTo(capacity), 1+capacity/7, 1+capacity/3, capacity, capacity+1)
	c.trueCost = oneOf(d, 0, 1, d.upTo(capacity), capacity, min(3*capacity, weir.MaxCount), d.upTo(weir.MaxCount))
	return c
}
