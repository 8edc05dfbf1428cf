package failover_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
)

// On a busy machine a key's calls overlap, so its answers overtake each other, and
// other nodes admit requests before this one has noticed a loss or restored it.
func TestClientsKeepTheirBoundsOnABusyMachine(t *testing.T) {
	for name, outage := range map[string]time.Duration{"flush": 0, "restart": 100 * time.Millisecond, "crash": 3 * time.Second} {
		for _, c := range []struct {
			nodesUsed    int
			count, bound int64
		}{{3, 20, 26}, {3, 150, 156}, {1, 20, 20}, {1, 150, 150}} {
			t.Run(fmt.Sprint(name, c), func(t *testing.T) {
				for seed := range *seeds {
					withFleet(t, 3, weir.Limit{Count: c.count, Window: 2 * time.Second}, func(t *testing.T, f *fleet) {
						for _, n := range f.nodes {
							n.wire.lag.Store(int64([]time.Duration{10 * time.Millisecond, 60 * time.Millisecond}[seed%2]))
						}
						admitted := f.overload(seed, f.nodes[:c.nodesUsed], allowOne, func() { f.loseData(outage) })
						peak, _ := peakOf(admitted, f.limit.Window)
						if peak > c.bound || peak < c.count*9/10 {
							t.Errorf("seed %d: %d admitted in a window", seed, peak)
						}
					})
				}
			})
		}
	}
}

func TestAClientOfOneNodeGetsItsWholeLimitAndNoMoreThoughCallersPause(t *testing.T) {
	for name, ask := range map[string]func(member) bool{"allow": allowOne, "settle": settleAtOne} {
		for _, longestPause := range []time.Duration{5 * time.Millisecond, 40 * time.Millisecond, 200 * time.Millisecond} {
			t.Run(fmt.Sprint(name, " ", longestPause), func(t *testing.T) {
				for seed := range *seeds {
					withFleet(t, 3, weir.Limit{Count: 150, Window: 2 * time.Second}, func(t *testing.T, f *fleet) {
						f.intercept(pauseUpTo(longestPause))
						admitted := f.overload(seed, f.nodes[:1], ask, func() { f.setAll(refusing) })
						peak, _ := peakOf(admitted, f.limit.Window)
						time.Sleep(f.limit.Window)
						if later := f.nodes[0].send(200); peak > 150 || later != 150 {
							t.Errorf("seed %d: %d admitted in a window, and %d later in the outage", seed, peak, later)
						}
					})
				}
			})
		}
	}
}

func allowOne(n member) bool { return n.ask(key).Allowed }

func settleAtOne(n member) bool {
	r, err := n.Reserve(n.Context(), key, 2)
	must(n.T, err)
	if r.Allowed {
		must(n.T, r.Settle(n.Context(), 1))
	}
	return r.Allowed
}

// pauseUpTo holds up one caller in three before its call, and one in three after.
func pauseUpTo(longest time.Duration) interceptor {
	return func(ctx context.Context, w *wire, op *weir.Op) error {
		luck := w.luckOf(op)
		mayPause := func() {
			if luck.IntN(3) == 0 {
				time.Sleep(upTo(luck, longest))
			}
		}
		mayPause()
		defer mayPause()
		return w.Apply(ctx, op)
	}
}

// loseData empties the database, at the end of any outage.
func (f *fleet) loseData(outage time.Duration) {
	f.setAll(refusing)
	time.Sleep(outage)
	f.db.flush()
	f.heal()
}

// overload goes round the nodes at random times, at over twice the limit, until a window after a fault begins.
func (f *fleet) overload(seed uint64, nodes []member, ask func(member) bool, fail func()) (admitted []*request) {
	rng, start := rand.New(rand.NewPCG(seed, 7)), time.Now()
	failedAt := 2*f.limit.Window + upTo(rng, f.limit.Window)
	gap := f.limit.Window / time.Duration(f.limit.Count) * 2 / 5
	time.AfterFunc(failedAt, fail)

	// The limiter's clock counts in microseconds.
	now := func() time.Duration { return time.Now().Truncate(time.Microsecond).Sub(start) }
	var mu sync.Mutex
	var running sync.WaitGroup
	callers := newCrew(&running)
	for turn := 0; now() < failedAt+f.limit.Window; turn++ {
		callers.do(func() {
			r := &request{sent: now()}
			if ask(nodes[turn%len(nodes)]) {
				r.answered = now()
				mu.Lock()
				defer mu.Unlock()
				admitted = append(admitted, r)
			}
		})
		time.Sleep(time.Duration(rng.ExpFloat64() * float64(gap)))
	}
	callers.dismiss()
	running.Wait()
	return admitted
}
