package failover_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
)

func TestOthersUsageCountsUntilAWindowAfterTheLatestAnswer(t *testing.T) {
	withFleet(t, 2, weir.Limit{Count: 20, Window: 10 * time.Second}, func(t *testing.T, f *fleet) {
		a, b := f.nodes[0], f.nodes[1]
		b.send(19)
		time.Sleep(2 * time.Second)
		b.send(1)
		a.send(1)
		time.Sleep(8500 * time.Millisecond)
		expect(t, "admitted in place of the first", b.send(18)+a.send(1), 19)
		time.Sleep(2 * time.Second) // all that a had seen of b's has expired
		f.fail(refusing)
		expect(t, "admitted in the outage", a.send(20), 1)
	})
}

func TestACostWhoseAnswerIsYetToComeIsNotTakenForAnotherNodes(t *testing.T) {
	withFleet(t, 3, tenSeconds, func(t *testing.T, f *fleet) {
		f.intercept(answerLate(isLarge))
		a, late := f.nodes[0], make(chan bool)
		a.send(9)
		go func() { late <- a.admits(2) }()
		time.Sleep(10 * time.Millisecond)
		a.send(1)
		f.fail(refusing)
		<-late
		time.Sleep(tenSeconds.Window)
		expect(t, "admitted in the outage", a.send(40), 30)
	})
}

// withMergedCosts runs test once the store has merged two costs that the first node keeps
// apart. Slots are a second long. The store has 6 at 0.9 s; the node, 4 at 0.6 s and 2 at 1.4 s.
func withMergedCosts(t *testing.T, test func(*testing.T, *fleet)) {
	t.Helper()
	withFleet(t, 3, weir.Limit{Count: 90, Window: 64 * time.Second}, func(t *testing.T, f *fleet) {
		f.intercept(answerLate(isLarge))
		f.sleepUntil(100 * time.Millisecond)
		f.nodes[0].admits(4)
		time.Sleep(300 * time.Millisecond)
		f.nodes[0].admits(2)
		time.Sleep(time.Second)
		test(t, f)
	})
}

func TestUsageThatTheStoreHasMergedIsNotTakenForAnotherNodes(t *testing.T) {
	withMergedCosts(t, func(t *testing.T, f *fleet) {
		a := f.nodes[0]
		a.send(30)
		f.sleepUntil(700 * time.Millisecond)
		a.send(2)
		f.fail(refusing)
		time.Sleep(f.limit.Window)
		expect(t, "admitted in the outage", a.send(100), 90)
	})
}

func TestAKeyThatIsUsedUpByMergedCostsWaitsForThem(t *testing.T) {
	withMergedCosts(t, func(t *testing.T, f *fleet) {
		a := f.nodes[0]
		a.send(90)
		f.sleepUntil(500 * time.Millisecond)
		expect(t, "admitted by the store", a.send(1), 0)
		f.fail(refusing)
		f.sleepUntil(700 * time.Millisecond)
		expect(t, "admitted in the outage", a.send(10), 0)
	})
}

func TestAFloodOnItsWayDoesNotHideThatAKeyIsShared(t *testing.T) {
	const stuckCost = 3
	for name, olderCost := range map[string]int64{"alone": 0, "with an older answer after it": 2} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, 3, tenSeconds, func(t *testing.T, f *fleet) {
				f.intercept(func(ctx context.Context, w *wire, op *weir.Op) error {
					if op.Checks[0].Cost == stuckCost {
						<-ctx.Done()
						return ctx.Err()
					}
					return answerLate(isLarge)(ctx, w, op)
				})
				a, b := f.nodes[0], f.nodes[1]
				var running sync.WaitGroup
				for range 20 {
					running.Go(func() { expect(t, "admitted to a client last seen used up", a.admits(stuckCost), false) })
				}
				running.Go(func() { a.admits(olderCost) })
				time.Sleep(10 * time.Millisecond)
				b.send(30)
				a.send(1)
				f.fail(refusing)
				running.Wait()
				time.Sleep(tenSeconds.Window)
				expect(t, "admitted in the next window", a.send(30), 10)
			})
		})
	}
}

func TestANewKeysAnswersMayArriveInAnyOrder(t *testing.T) {
	withFleet(t, 3, tenSeconds, func(t *testing.T, f *fleet) {
		f.intercept(answerLate(isLarge))
		a := f.nodes[0]
		go a.admits(9)
		time.Sleep(10 * time.Millisecond)
		a.send(1)
		time.Sleep(time.Second)
		f.fail(refusing)
		expect(t, "admitted in the outage", a.send(30), 20)
	})
}

// writeNotesSlowly returns when the store has the first node's note of 5, but has yet to say so.
func (f *fleet) writeNotesSlowly(meanwhile func()) {
	f.intercept(answerLate(isOf(weir.OpAdd)))
	a := f.nodes[0]
	a.send(15)
	f.fail(refusing, a)
	a.send(5)
	meanwhile()
	f.heal()
	time.Sleep(300 * time.Millisecond)
	expect(f.T, "notes that are not confirmed", a.Stats().Unwritten, 1)
}

func TestNotesThatAreBeingWrittenAreNotTakenForAnotherNodes(t *testing.T) {
	withFleet(t, 3, tenSeconds, func(t *testing.T, f *fleet) {
		f.writeNotesSlowly(func() {})
		expect(t, "admitted while catching up", f.nodes[0].send(30), 10)
	})
}

func TestWhatTheStoreShowsWhileNotesAreWrittenHoldsInTheNextOutage(t *testing.T) {
	withFleet(t, 3, tenSeconds, func(t *testing.T, f *fleet) {
		f.writeNotesSlowly(func() { f.nodes[1].send(10) })
		a := f.nodes[0]
		expect(t, "admitted while catching up", a.send(1), 0)
		f.fail(refusing)
		expect(t, "admitted in the next outage", a.admits(2), false) // a new question, which no refusal answers
	})
}

func TestACostInDoubtIsNotTakenForAnotherNodes(t *testing.T) {
	withFleet(t, 3, tenSeconds, func(t *testing.T, f *fleet) {
		f.intercept(leaveLate(isLarge))
		a := f.nodes[0]
		a.send(10)
		go a.admits(2)
		time.Sleep(10 * time.Millisecond)
		a.wire.set(losesReplies)
		a.send(1)
		f.heal()
		time.Sleep(time.Second)
		f.fail(refusing)
		expect(t, "admitted in the outage", a.send(30), 17)
	})
}

func TestABucketThatHasDrainedIsStillShared(t *testing.T) {
	withFleet(t, 3, weir.Limit{Count: 30, Window: time.Minute, Algorithm: weir.TokenBucket}, func(t *testing.T, f *fleet) {
		a := f.nodes[0]
		f.spread(4)
		time.Sleep(10 * time.Second)
		a.send(3)
		f.fail(refusing)
		expect(t, "admitted in the outage", a.send(30), 9)
	})
}

func TestAKeyIsStillSharedAtItsFirstUseInAWindow(t *testing.T) {
	for _, limit := range []weir.Limit{tenSeconds, tenFixedSeconds} {
		withFleet(t, 3, limit, func(t *testing.T, f *fleet) {
			f.sleepUntil(time.Second)
			f.spread(30)
			time.Sleep(limit.Window + time.Second)
			f.spread(1)
			f.fail(refusing)
			time.Sleep(limit.Window)
			expect(t, "admitted in the outage", f.spread(90), 30)
		})
	}
}

func TestAKeyStaysOneNodesAcrossAWindowsEndWhileCatchingUp(t *testing.T) {
	withFleet(t, 3, tenFixedSeconds, func(t *testing.T, f *fleet) {
		a := f.nodes[0]
		f.sleepUntil(8 * time.Second)
		a.send(1)
		f.fail(refusing, a) // the others will not report, so catching up takes its longest
		a.send(1)
		f.heal()
		f.sleepUntil(100 * time.Millisecond)
		expect(t, "catching up", a.Stats().CatchingUp, true)
		expect(t, "admitted", a.send(40), 30)
	})
}

func TestAMemoThatWentDuringACallExplainsNothingOfItsAnswer(t *testing.T) {
	withFleet(t, 3, tenSeconds, func(t *testing.T, f *fleet) {
		f.intercept(answerLate(isLarge))
		a := f.nodes[0]
		f.spread(13)
		go a.admits(2)
		time.Sleep(10 * time.Millisecond)
		a.wire.set(refusing)
		_ = a.Reset(t.Context(), key) // which only this node carries out
		f.heal()
		time.Sleep(recovery)
		f.fail(refusing)
		expect(t, "admitted in the outage", a.send(30), 5)
	})
}
