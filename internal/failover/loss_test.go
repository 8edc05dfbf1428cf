package failover_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
)

func TestNodesRestoreWhatTheStoreLoses(t *testing.T) {
	for _, policy := range []weir.FailurePolicy{weir.FailLocal, weir.FailAllow, weir.FailDeny} {
		withFleet(t, 2, monthly, func(t *testing.T, f *fleet) {
			a, b := f.nodes[0], f.nodes[1]
			a.send(101)
			for range 30 {
				b.ask("bob")
			}
			time.Sleep(time.Hour)
			f.db.flush()
			expect(t, "admitted at once", a.send(1), 0)
			expect(t, "used by the first after it", b.ask("bob").Allowed, true)
			f.recover()
			expect(t, "stored", [2]int64{f.stored(key).Used, f.stored("bob").Used}, [2]int64{100, 31})
			expect(t, "banned", f.stored(key).Banned, true)
			expect(t, "logged", f.log.count("lost its data"), 2)
		}, weir.WithFailurePolicy(policy), weir.WithBan(24*time.Hour))
	}
}

func TestARestartInAnOutageKeepsBothWhatWasKnownAndWhatWasNoted(t *testing.T) {
	withFleet(t, 2, monthly, func(t *testing.T, f *fleet) {
		f.spread(40)
		f.fail(refusing)
		f.db.flush()
		f.spread(20)
		f.recover()
		// If the node that knew of 39 is first, its notes hide the fortieth.
		if used := f.stored(key).Used; used != 60 && used != 59 {
			t.Fatalf("the store has %d used, want 60", used)
		}
	})
}

func TestAStoreThatGoesBackToASnapshotIsRestoredOnlyFromThen(t *testing.T) {
	withFleet(t, 2, monthly, func(t *testing.T, f *fleet) {
		a, b := f.nodes[0], f.nodes[1]
		a.ask("bob")
		must(t, b.Reset(t.Context(), "bob"))
		time.Sleep(time.Minute)
		snapshot := f.db.snapshot()
		for range 10 {
			a.send(1)
			time.Sleep(time.Second)
		}
		f.db.goBackTo(snapshot)
		a.send(1)
		f.recover()
		expect(t, "stored", [2]int64{f.stored(key).Used, f.stored("bob").Used}, [2]int64{11, 0})
	})
}

func TestRestoringAKeyHidesNothingThatWasAdmittedSinceTheLoss(t *testing.T) {
	withFleet(t, 2, monthly, func(t *testing.T, f *fleet) {
		f.intercept(func(ctx context.Context, w *wire, op *weir.Op) error {
			if op.Kind == weir.OpRaise {
				time.Sleep(time.Second)
			}
			return w.Apply(ctx, op)
		})
		f.spread(40)
		f.db.flush()
		expect(t, "admitted", f.spread(20), 20)
		f.recover()
		// If the node that knew of 39 is first, its notes hide the fortieth.
		if used := f.stored(key).Used; used != 60 && used != 59 {
			t.Fatalf("the store has %d used, want 60", used)
		}
	})
}

func TestAMarkerThatExpiresIsNoLoss(t *testing.T) {
	withFleet(t, 1, monthly, func(t *testing.T, f *fleet) {
		time.Sleep(401 * 24 * time.Hour)
		f.greet()
		expect(t, "losses", f.log.count("lost its data"), 0)
	})
}

func TestARequestThatOnlyTheEmptyStoreAdmittedTakesNothingFromWhatIsRestored(t *testing.T) {
	withFleet(t, 1, monthly, func(t *testing.T, f *fleet) {
		var isRefunded atomic.Bool
		f.intercept(func(ctx context.Context, w *wire, op *weir.Op) error {
			if op.Kind == weir.OpSettle && !op.Urgent {
				isRefunded.Store(true)
			}
			return w.Apply(ctx, op)
		})
		a := f.nodes[0]
		a.send(100)
		f.db.flush()
		r, err := a.Reserve(t.Context(), key, 1)
		must(t, err)
		f.recover()
		// A refund and the restoring race, so none may be sent.
		expect(t, "admitted, or refunded", r.Allowed || isRefunded.Load(), false)
		expect(t, "stored", f.stored(key).Used, 100)
	})
}

func TestARefundInAnOutageIsNotUndoneByRestoringItsKey(t *testing.T) {
	for _, limit := range []weir.Limit{monthly, weir.PerHour(100)} {
		withFleet(t, 1, limit, func(t *testing.T, f *fleet) {
			r := f.nodes[0].reserve(50)
			f.fail(refusing)
			must(t, r.Settle(t.Context(), 10))
			f.db.flush()
			f.recover()
			expect(t, "stored", f.stored(key).Used, 10)
		})
	}
}

func TestAResetWaitsForARestoringThatIsOnItsWay(t *testing.T) {
	withFleet(t, 1, monthly, func(t *testing.T, f *fleet) {
		f.intercept(leaveLate(isOf(weir.OpRaise)))
		a := f.nodes[0]
		a.send(100)
		f.db.flush()
		a.send(1)
		time.Sleep(10 * time.Millisecond)
		must(t, a.Reset(t.Context(), key))
		f.recover()
		expect(t, "stored", f.stored(key).Used, 0)
	})
}

func TestAFlushWhileNotesAreWrittenLosesNoUsage(t *testing.T) {
	withFleet(t, 1, monthly, func(t *testing.T, f *fleet) {
		f.intercept(leaveLate(isOf(weir.OpAdd)))
		a := f.nodes[0]
		a.send(90)
		f.fail(refusing)
		a.send(5)
		f.heal()
		time.Sleep(300 * time.Millisecond)
		expect(t, "notes on their way", a.Stats().Unwritten, 1)
		f.db.flush()
		time.Sleep(time.Second)
		f.greet()
		expect(t, "stored", f.stored(key).Used, 95)
	})
}
