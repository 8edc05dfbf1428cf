package meter

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const second = 1_000_000

func quota(a Algorithm, count, window int64) *Quota {
	return &Quota{Count: count, Capacity: count, Window: window, Algorithm: a}
}

func TestRollingHoldsAtMost65EntriesThroughDebtAndChangesOfLimit(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	s, now, most := Unused(), int64(0), 0
	var times []int64
	for i := range 50_000 {
		q := quota(Rolling, []int64{5, 64, 1000}[i/700%3], second)
		now += rng.Int64N([]int64{100, 9000, 31_000}[i/1100%3])
		s.charge(q, now, 1)
		most = max(most, s.Older.len()+1)

		times = append(times, now)
		for times[0] <= now-q.Window-q.Window/slots {
			times = times[1:]
		}
		expired := 0
		for times[expired] <= now-q.Window {
			expired++
		}
		if used := int(s.Used(q, now)); used < len(times)-expired || used > len(times) {
			t.Fatalf("charge %d: %d used, want %d to %d", i, used, len(times)-expired, len(times))
		}
	}
	if most != slots+1 {
		t.Fatalf("held up to %d entries, want %d", most, slots+1)
	}
}

// A narrow entry keeps 19 bits of its running sum and 45 of its time. Both wrap here.
func TestSumsAndTimesMayWrap(t *testing.T) {
	for _, cost := range []int64{40_000, MaxCount / 10} {
		q, s := quota(SlidingLog, MaxCount, 10*second), Unused()
		for i := range int64(100) {
			now := 1<<45 + (i-50)*second
			s.charge(q, now, cost)
			if got, want := s.Used(q, now+5*second), cost*min(i+1, 5); got != want {
				t.Fatalf("cost %d, charge %d: %d used, want %d", cost, i, got, want)
			}
		}
	}
}

func randomPast(rng *rand.Rand, window int64) (past []Use) {
	for range rng.IntN(8) {
		past = append(past, Use{Duration(rng.Int64N(window * 5 / 2)), 1 + rng.Int64N(5)})
	}
	slices.SortFunc(past, func(a, b Use) int { return int(b.Age - a.Age) })
	return past
}

func charged(q *Quota, now int64, pasts ...[]Use) State {
	uses := slices.Concat(pasts...)
	slices.SortFunc(uses, func(a, b Use) int { return int(b.Age - a.Age) })
	s := Unused()
	for _, u := range uses {
		s.Charge(q, u.at(now), u.Cost)
	}
	return s
}

func TestAnAddedPastCountsAsIfChargedAtItsTime(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for a := range TokenBucket {
		for range 500 {
			q, now := quota(a, 50, second), 100*second+rng.Int64N(second)
			own, missed := randomPast(rng, q.Window), randomPast(rng, q.Window)
			got, want, other := charged(q, now, own), charged(q, now, own, missed), charged(q, now, missed)
			got.Add(q, now, other.Past(q, now))
			for later := now; later < now+2*second; later += second / 7 {
				// A counter's past leaves out a window whose weight has rounded to nothing.
				if diff := want.Used(q, later) - got.Used(q, later); diff != 0 && (a != SlidingCounter || diff != 1) {
					t.Fatalf("algorithm %d, %v and %v: %d used, want %d", a, own, missed, got.Used(q, later), want.Used(q, later))
				}
			}
		}
	}
}

func TestRaisingGivesTheLargerUsageHoweverOftenItIsDone(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for _, a := range []Algorithm{Rolling, SlidingLog, FixedWindow, TokenBucket, LeakyBucket} {
		for range 500 {
			q, now := quota(a, 5, second), 100*second+rng.Int64N(second)
			s, known := charged(q, now, randomPast(rng, q.Window)), charged(q, now, randomPast(rng, q.Window))
			want := max(s.Used(q, now), known.Used(q, now))
			for range 2 {
				s.raise(q, now, known.Past(q, now))
				if got := s.Used(q, now); got != want {
					t.Fatalf("algorithm %d: %d used, want %d", a, got, want)
				}
			}
		}
	}
}

func TestAStampLetsAnAdditionCountOnce(t *testing.T) {
	steps := []Step{
		{Quota: quota(Rolling, 1, second), Cost: 1, State: Unused()},
		{Quota: quota(Rolling, 5, second), Past: []Use{{time.Millisecond, 7}}, State: Unused()},
	}
	for range 2 {
		Apply(Add, steps)
		if d := steps[1].Decision; d.Used != 7 || d.ResetAfter != 999*time.Millisecond {
			t.Fatalf("got %+v, want 7 used for 999 ms", d)
		}
	}
}

func TestAMirrorAgreesWithEachDecisionThatItIsShown(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 8))
	for a := range LeakyBucket + 1 {
		q, now := quota(a, 20, second), int64(100*second)
		original, mirror := []Step{{Quota: q, State: Unused()}}, Unused()
		for i := range 5000 {
			now += rng.Int64N(second / 20)
			p := &original[0]
			p.Clock, p.Cost = now, 1+rng.Int64N(3)
			Apply(Take, original)
			if rng.IntN(3) > 0 {
				continue // it was another node's
			}
			var own int64
			if p.Decision.Allowed {
				own = p.Cost
			}
			mirror.Mirror(q, now, now, &p.Decision, own, p.BanLeft())
			refill := now + Span(p.Decision.RefillAfter)
			if mirror.Used(q, now) != p.Decision.Used || a != SlidingCounter && mirror.Used(q, refill-1) < p.Decision.Used {
				t.Fatalf("algorithm %d, decision %d: the mirror has %d used, and %d just before the refill, after %+v",
					a, i, mirror.Used(q, now), mirror.Used(q, refill-1), p.Decision)
			}
		}
	}
}

func TestAnOldAnswerLowersABucketsMirrorNoFurtherThanItShows(t *testing.T) {
	q, now := quota(TokenBucket, 20, 20*second), int64(100*second)
	mirror := Unused()
	mirror.Charge(q, now, 10)
	mirror.Mirror(q, now-3*second, now, &Decision{Used: 5, ResetAfter: Duration(10 * second)}, 0, 0)
	if used := mirror.Used(q, now); used != 5 {
		t.Fatalf("the mirror has %d used, want 5", used)
	}
}
