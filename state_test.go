package weir

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func TestRollingHoldsAtMost65EntriesThroughDebtAndChangesOfLimit(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	s, now, most := unusedState(), int64(0), 0
	var times []int64
	for i := range 50_000 {
		q := PerSecond([]int64{5, 64, 1000}[i/700%3]).quota()
		now += rng.Int64N([]int64{100, 9000, 31_000}[i/1100%3])
		s.charge(&q, now, 1)
		most = max(most, s.older.len+1)

		times = append(times, now)
		for times[0] <= now-q.window-q.window/slots {
			times = times[1:]
		}
		expired := 0
		for times[expired] <= now-q.window {
			expired++
		}
		if used := int(s.used(&q, now)); used < len(times)-expired || used > len(times) {
			t.Fatalf("charge %d: %d used, want %d to %d", i, used, len(times)-expired, len(times))
		}
	}
	if most != slots+1 {
		t.Fatalf("held up to %d entries, want %d", most, slots+1)
	}
}

func TestRunningSumsMayWrap(t *testing.T) {
	q := Limit{Count: 10, Window: 10 * time.Millisecond}.quota()
	plain, wrapping := unusedState(), unusedState()
	plain.charge(&q, 0, 1)
	wrapping.charge(&q, 0, 1)
	wrapping.total += math.MaxInt64 - 15
	wrapping.rest += math.MaxInt64 - 15
	for now := int64(1100); now < 40_000; now += 1100 {
		var got, want Decision
		plain.charge(&q, now, 1)
		plain.refuse(&q, now, plain.used(&q, now), 10, &want)
		wrapping.charge(&q, now, 1)
		wrapping.refuse(&q, now, wrapping.used(&q, now), 10, &got)
		if got != want {
			t.Fatalf("at %d: got %+v, want %+v", now, got, want)
		}
	}
}

func TestEachRecordAgesOnItsOwnClock(t *testing.T) {
	const hour = 3_600_000_000
	for _, a := range Algorithms() {
		q := Limit{Count: 5, Window: time.Hour, Algorithm: a}.quota()
		r, unpacked := record{state: unusedState()}, record{}
		var d Decision
		r.admit(&q, 0, 0, 1, &d)
		r.rerank(&q, 0, &d)
		r.pack().unpack(&unpacked)
		if expired := unpacked.standing(1, moment{steady: 0, wall: 3 * hour}).life <= 0; expired != a.isAligned() {
			t.Errorf("%v: expired is %v after the system time is set forward", a, expired)
		}
	}
}
