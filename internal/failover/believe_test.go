package failover_test

import (
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
)

func TestALateAnswerGivesNoRoomThatTheNodeGaveAwayMeanwhile(t *testing.T) {
	withFleet(t, 1, weir.PerHour(10), func(t *testing.T, f *fleet) {
		f.intercept(answerLate(isLarge))
		a, late := f.nodes[0], make(chan bool)
		a.send(5)
		go func() { late <- a.admits(4) }()
		time.Sleep(100 * time.Millisecond)
		a.wire.set(losesWrites)
		isAdmitted := a.admits(5)
		f.heal() // before the probe, so there is no outage
		expect(t, "admitted by the node, and by the store", [2]bool{isAdmitted, <-late}, [2]bool{true, false})
	})
}

func TestAnOvertakenAnswersCostIsRememberedThoughItReplacedAnother(t *testing.T) {
	withFleet(t, 1, weir.Limit{Count: 10, Window: 10 * time.Second}, func(t *testing.T, f *fleet) {
		f.intercept(answerLate(isLarge))
		a := f.nodes[0]
		a.admits(9) // which the node dates half a second late
		a.send(1)
		time.Sleep(9600 * time.Millisecond)
		go a.admits(4)
		time.Sleep(100 * time.Millisecond)
		a.send(1)
		time.Sleep(time.Second)
		f.fail(refusing)
		expect(t, "admitted in the outage", a.send(10), 5)
	})
}

func TestALateAnswersCostReplacesNoneThatStillCounts(t *testing.T) {
	withFleet(t, 3, tenSeconds, func(t *testing.T, f *fleet) {
		f.intercept(answerLate(isLarge))
		a := f.nodes[0]
		f.sleepUntil(0)
		a.admits(4) // which the node dates half a second late, so that it hides the next two
		a.send(1)
		f.sleepUntil(2 * time.Second)
		a.send(10)
		for _, offset := range []time.Duration{50 * time.Millisecond, 100 * time.Millisecond} {
			f.sleepUntil(offset)
			go a.admits(2)
		}
		time.Sleep(10 * time.Millisecond)
		a.send(5)
		f.sleepUntil(time.Second)
		f.fail(refusing)
		expect(t, "admitted in the outage", a.send(30), 11)
	})
}

func TestAnOvertakenAnswerBringsItsRefund(t *testing.T) {
	withFleet(t, 1, tenFixedSeconds, func(t *testing.T, f *fleet) {
		f.intercept(leaveLate(isOf(weir.OpSettle)))
		a := f.nodes[0]
		f.sleepUntil(time.Second)
		r := a.reserve(10)
		go func() { _ = r.Settle(t.Context(), 1) }()
		time.Sleep(10 * time.Millisecond)
		a.send(1)
		time.Sleep(time.Second)
		f.fail(refusing)
		// The node cannot tell that the answer has the other request in it, and errs strict.
		expect(t, "admitted in the outage", a.send(30), 27)
	})
}

func TestAnOvertakenAnswerFromAfterAFlushLosesNoUsage(t *testing.T) {
	withFleet(t, 2, weir.PerHour(60), func(t *testing.T, f *fleet) {
		f.intercept(answerLate(isLarge))
		a, b := f.nodes[0], f.nodes[1]
		time.Sleep(2 * time.Second) // so that the next call has the marker checked, and no other
		a.send(20)
		go a.admits(2)
		time.Sleep(100 * time.Millisecond)
		f.db.flush()
		b.send(12)
		a.admits(2)
		b.send(2)
		a.send(1)
		f.recover()
		expect(t, "restored", f.stored(key).Used, 23)
	})
}

func TestARefundLeavesOlderCostsTheirDates(t *testing.T) {
	withFleet(t, 1, tenSeconds, func(t *testing.T, f *fleet) {
		a := f.nodes[0]
		a.send(10)
		time.Sleep(5 * time.Second)
		must(t, a.reserve(20).Settle(t.Context(), 1))
		f.fail(refusing)
		time.Sleep(5 * time.Second)
		expect(t, "admitted in the outage", a.send(30), 29)
	})
}

func TestALateAnswerDoesNotMoveTheEndOfAFixedWindow(t *testing.T) {
	withFleet(t, 1, tenFixedSeconds, func(t *testing.T, f *fleet) {
		f.intercept(answerLate(isLarge))
		a := f.nodes[0]
		f.sleepUntil(time.Second)
		a.admits(2)
		f.fail(refusing)
		f.sleepUntil(100 * time.Millisecond)
		admitted := a.send(40)
		time.Sleep(time.Second)
		expect(t, "admitted in the next window", admitted+a.send(40), 30)
	})
}

func TestAnAnswerFromTheWindowBeforeDoesNotEndThisOne(t *testing.T) {
	withFleet(t, 1, tenFixedSeconds, func(t *testing.T, f *fleet) {
		f.intercept(answerLate(isLarge))
		a := f.nodes[0]
		f.sleepUntil(time.Second)
		a.send(28)
		f.sleepUntil(9900 * time.Millisecond)
		go a.admits(2)
		f.sleepUntil(10 * time.Millisecond)
		a.send(30)
		time.Sleep(time.Second)
		f.fail(refusing)
		expect(t, "admitted in the outage", a.send(30), 0)
	})
}

func TestAFlushIsNoticedInTheLastMomentOfAFixedWindow(t *testing.T) {
	withFleet(t, 1, tenFixedSeconds, func(t *testing.T, f *fleet) {
		a := f.nodes[0]
		f.sleepUntil(time.Second)
		a.send(29)
		f.sleepUntil(9920 * time.Millisecond)
		f.db.flush()
		expect(t, "admitted after the flush", a.send(5), 1)
	})
}

func TestAResetElsewhereReachesAKeyWhoseAnswersAllOverlap(t *testing.T) {
	withFleet(t, 2, weir.Limit{Count: 1000, Calendar: weir.CalendarMonth}, func(t *testing.T, f *fleet) {
		f.intercept(answerLate(isLarge))
		a, b := f.nodes[0], f.nodes[1]
		a.admits(900)
		var running sync.WaitGroup
		keepBusy := func() {
			for range 10 {
				running.Go(func() { a.admits(2) })
				time.Sleep(lateness / 3)
			}
		}
		keepBusy()
		must(t, b.Reset(t.Context(), key))
		keepBusy()
		running.Wait()
		f.fail(refusing)
		// The two calls that overlapped the last may have come after it, so they count again.
		expect(t, "admitted in the outage", a.send(1000), 976)
	})
}

func TestAStoresClockThatDiffersAddsNoFixedWindow(t *testing.T) {
	for _, ahead := range []time.Duration{200 * time.Millisecond, -200 * time.Millisecond} {
		withFleet(t, 1, tenFixedSeconds, func(t *testing.T, f *fleet) {
			a := f.nodes[0]
			f.db.setClockAhead(ahead)
			f.sleepUntil(time.Second)
			a.send(30)
			f.fail(refusing)
			f.sleepUntil(9 * time.Second)
			admitted := 0
			for range 40 {
				time.Sleep(50 * time.Millisecond)
				admitted += a.send(30)
			}
			expect(t, "admitted in the next window", admitted, 30)
		})
	}
}

func TestAnOlderAnswerDoesNotBringARefillForward(t *testing.T) {
	withFleet(t, 2, tenSeconds, func(t *testing.T, f *fleet) {
		f.intercept(answerLate(isLarge))
		a, b := f.nodes[0], f.nodes[1]
		f.sleepUntil(0)
		a.admits(10) // which the node dates half a second late, and so takes for b's
		f.sleepUntil(5 * time.Second)
		a.send(20)
		f.sleepUntil(9900 * time.Millisecond)
		go a.admits(2)
		f.sleepUntil(50 * time.Millisecond)
		b.send(10)
		a.send(1)
		time.Sleep(time.Second)
		f.fail(refusing)
		expect(t, "admitted in the outage", a.send(30), 0)
	})
}
