package failover_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
)

func TestAReservationCanBeRefundedAfterItsKeyIsRestored(t *testing.T) {
	withFleet(t, 1, weir.PerHour(10000), func(t *testing.T, f *fleet) {
		r := f.nodes[0].reserve(8000)
		f.db.flush()
		f.greet()
		f.recover()
		must(t, r.Settle(t.Context(), 10))
		f.recover()
		expect(t, "used", f.stored(key).Used, 10)
	})
}

func TestAnOutagesReservationCreditsNothingAfterAReset(t *testing.T) {
	withFleet(t, 2, weir.PerHour(100), func(t *testing.T, f *fleet) {
		a, b := f.nodes[0], f.nodes[1]
		f.fail(refusing)
		r := a.reserve(20)
		f.recover()
		must(t, b.Reset(t.Context(), key))
		_, _ = a.AllowN(t.Context(), key, 30)
		f.fail(refusing)
		a.send(1)
		f.recover()
		must(t, r.Cancel(t.Context()))
		f.recover()
		expect(t, "used", f.stored(key).Used, 31)
	})
}

func TestAnOutagesReservationIsRefundedAfterASecondOutage(t *testing.T) {
	withFleet(t, 1, weir.PerHour(10000), func(t *testing.T, f *fleet) {
		a, missed := f.nodes[0], 0
		for i := range 20 {
			k := "k" + strconv.Itoa(i)
			f.fail(refusing)
			r, _ := a.Reserve(t.Context(), k, 1000)
			f.recover()
			time.Sleep(time.Minute)
			f.fail(refusing)
			a.ask(k)
			f.recover()
			must(t, r.Settle(t.Context(), 10))
			f.recover()
			if used := f.stored(k).Used; used != 11 {
				missed++
				t.Log(used)
			}
		}
		expect(t, "of 20 refunds, missed", missed, 0)
	})
}

func (m member) settleReceipt(receipt string, reserved, cost int64) {
	r, err := weir.Resume(receipt, m.Charge(key, reserved))
	must(m.T, err)
	must(m.T, r.Settle(m.Context(), cost))
}

func TestAnOutagesReservationIsRefundedThroughAnotherNode(t *testing.T) {
	eachAlgorithm(t, 10000, func(t *testing.T, limit weir.Limit) {
		want := int64(15)
		if limit.Algorithm == weir.LeakyBucket {
			want = 1005 // it gives back only a turn that is known to be the last
		}
		for _, isAfterwards := range []bool{false, true} {
			withFleet(t, 2, limit, func(t *testing.T, f *fleet) {
				a, b := f.nodes[0], f.nodes[1]
				b.send(5)
				time.Sleep(time.Second)
				f.fail(refusing)
				receipt := a.reserve(1000).Detach()
				if isAfterwards {
					f.recover()
				}
				b.settleReceipt(receipt, 1000, 10)
				b.wire.set(healthy) // before the node that has the cost
				time.Sleep(time.Second)
				f.recover()
				expect(t, "used", f.stored(key).Used, want)
				expect(t, "dropped or unwritten", b.Stats().Dropped+b.Stats().Unwritten, 0)
			})
		}
	})
}

func TestAnotherNodesReservationRefundsNothingOnceItsCostIsGone(t *testing.T) {
	for name, erase := range map[string]func(*fleet){
		"reset":      func(f *fleet) { must(f.T, f.nodes[0].Reset(f.Context(), key)) },
		"new window": func(*fleet) { time.Sleep(time.Hour) },
	} {
		withFleet(t, 2, weir.Limit{Count: 100, Window: time.Hour, Algorithm: weir.FixedWindow}, func(t *testing.T, f *fleet) {
			f.fail(refusing)
			receipt := f.nodes[0].reserve(20).Detach()
			f.recover()
			erase(f)
			f.spread(30)
			f.nodes[1].settleReceipt(receipt, 20, 0)
			f.recover()
			expect(t, "used after a "+name, f.stored(key).Used, 30)
		})
	}
}

func TestARefundInDoubtIsCountedAsDropped(t *testing.T) {
	withFleet(t, 1, weir.PerHour(100), func(t *testing.T, f *fleet) {
		a := &f.nodes[0]
		failing := &wire{database: f.db, fault: losesWrites}
		a.Limiter = mustNew(t, "api", f.limit, quiet, weir.WithStore(storeFunc(func(ctx context.Context, op *weir.Op) error {
			if op.Kind == weir.OpSettle && !op.Urgent {
				return failing.Apply(ctx, op)
			}
			return a.wire.Apply(ctx, op)
		})))
		r := a.reserve(50)
		f.fail(refusing)
		must(t, r.Cancel(t.Context()))
		f.recover()
		expect(t, "dropped", a.Stats().Dropped, 1)
	})
}

func TestARefundThatOverlapsARequestIsNotTakenForAnotherNode(t *testing.T) {
	withFleet(t, 1, weir.PerHour(1000), func(t *testing.T, f *fleet) {
		a, halved := f.nodes[0], 0
		for i := range 40 {
			k := strconv.Itoa(i)
			a.ask(k)
			r, _ := a.Reserve(t.Context(), k, 500)
			var wg sync.WaitGroup
			wg.Go(func() { _ = r.Settle(t.Context(), 10) })
			wg.Go(func() { a.ask(k) })
			wg.Wait()
			a.ask(k)
		}
		f.fail(refusing)
		for i := range 40 {
			if d, _ := a.Peek(t.Context(), strconv.Itoa(i)); d.Remaining != 987 {
				halved++
				t.Log(d.Remaining)
			}
		}
		expect(t, "of 40 keys, halved", halved, 0)
	})
}

func TestAWaiterOutlastsARefundThatIsOnItsWay(t *testing.T) {
	withFleet(t, 1, weir.PerMinute(10000), func(t *testing.T, f *fleet) {
		a := &f.nodes[0]
		a.Limiter = mustNew(t, "api", f.limit, quiet, weir.WithStore(storeFunc(func(ctx context.Context, op *weir.Op) error {
			if op.Kind == weir.OpSettle {
				time.Sleep(20 * time.Millisecond)
			}
			return a.wire.Apply(ctx, op)
		})))
		r := a.reserve(8000)
		time.AfterFunc(time.Second-10*time.Millisecond, func() { _ = r.Settle(t.Context(), 500) })
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		must(t, a.WaitN(ctx, key, 8000))
	})
}

func TestADetachedReservationKeepsNoWaiterHoping(t *testing.T) {
	withFleet(t, 1, weir.PerHour(10), func(t *testing.T, f *fleet) {
		lim := f.nodes[0]
		r, _ := lim.Reserve(t.Context(), key, 10)
		r, _ = weir.Resume(r.Detach(), lim.Charge(key, 10))
		must(t, r.Settle(t.Context(), 10))
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		start := time.Now()
		_ = lim.Wait(ctx, key)
		expect(t, "a hopeless wait took", time.Since(start).Truncate(time.Second), 0)
	})
}

func TestAWaiterIsNotWokenByItsOwnRefunds(t *testing.T) {
	var tries atomic.Int64
	local := mustNew(t, "local", weir.PerHour(100), weir.WithClock(func() time.Time { tries.Add(1); return time.Now() }))
	down := storeFunc(func(context.Context, *weir.Op) error { return errNetwork })
	shared := mustNew(t, "shared", weir.PerHour(100), weir.WithStore(down), weir.WithFailurePolicy(weir.FailDeny), quiet)
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	_, _ = weir.WaitAll(ctx, local.Charge(key, 1), shared.Charge(key, 1))
	if n := tries.Load() / 2; n > 10 {
		t.Fatalf("%d tries in 500 ms", n)
	}
}

func TestSettlementsElsewhereReachAnOutage(t *testing.T) {
	withFleet(t, 2, weir.PerHour(100_000), func(t *testing.T, f *fleet) {
		a, b := f.nodes[0], f.nodes[1]
		for range 50 {
			r, err := weir.Resume(a.reserve(1000).Detach(), b.Charge(key, 1000))
			must(t, err)
			must(t, r.Settle(t.Context(), 10))
		}
		a.send(1)
		f.fail(refusing)
		expect(t, "used", a.ask(key).Used, 502)
	})
}

func TestSettlementsReachTheStoreWheneverTheyAreMade(t *testing.T) {
	eachAlgorithm(t, 1000, func(t *testing.T, limit weir.Limit) {
		if limit.Algorithm == weir.LeakyBucket {
			return // only its last turn can be refunded
		}
		withFleet(t, 2, limit, func(t *testing.T, f *fleet) {
			n := f.nodes[0]
			lower, higher := n.reserve(400), n.reserve(100)
			f.fail(refusing)
			must(t, lower.Settle(t.Context(), 40))
			must(t, higher.Settle(t.Context(), 160))
			must(t, n.reserve(700).Settle(t.Context(), 100))
			outlasting := n.reserve(600)
			f.recover()
			used := f.stored(key).Used
			must(t, outlasting.Settle(t.Context(), 200))
			// A bucket may have drained a fraction, and then refunds less.
			if final := f.stored(key).Used; used < 900 || used > 902 || final < 500 || final > 503 || limit.Algorithm < weir.TokenBucket && final != 500 {
				t.Fatalf("the store had %d used and then %d, want 900 and 500", used, final)
			}
		})
	})
}

func TestASettlementUnderDenyIsNoted(t *testing.T) {
	withFleet(t, 1, weir.PerHour(1000), func(t *testing.T, f *fleet) {
		r := f.nodes[0].reserve(800)
		f.fail(refusing)
		must(t, r.Settle(t.Context(), 50))
		f.recover()
		expect(t, "stored", f.stored(key).Used, 50)
	}, weir.WithFailurePolicy(weir.FailDeny))
}

func TestAnOutagesReservationCreditsNoLaterFixedWindow(t *testing.T) {
	withFleet(t, 1, weir.Limit{Count: 5, Window: time.Minute, Algorithm: weir.FixedWindow}, func(t *testing.T, f *fleet) {
		a := f.nodes[0]
		f.fail(refusing)
		r := a.reserve(3)
		time.Sleep(r.ResetAfter)
		expect(t, "admitted in the next window", a.send(9), 5)
		must(t, r.Cancel(t.Context()))
		expect(t, "admitted after the refund", a.send(9), 0)
		f.recover()
		expect(t, "stored", f.stored(key).Used, 5)
	})
}

func TestARefundThatTheStoreMissesFreesAShareOnce(t *testing.T) {
	withFleet(t, 2, weir.PerHour(30), func(t *testing.T, f *fleet) {
		a := f.nodes[0]
		a.send(1)
		f.fail(refusing, a) // the other will not report, so catching up takes its longest
		noted := a.reserve(10)
		f.heal()
		time.Sleep(time.Second)
		a.reserve(10)
		f.setAll(refusing)
		must(t, noted.Cancel(t.Context()))
		expect(t, "admitted in the next outage", a.send(30), 19)
	})
}
