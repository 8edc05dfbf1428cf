package failover_test

import (
	"testing"
	"time"

	"github.com/weir/weir"
)

func TestALimitThatIsNoLongerUsedStopsCountingNodes(t *testing.T) {
	withFleet(t, 3, monthly, func(t *testing.T, f *fleet) {
		other := member{t, mustNew(t, "other", monthly, weir.WithStore(f.nodes[0].wire)), nil}
		time.Sleep(time.Hour)
		other.send(1)
		time.Sleep(time.Second)
		expect(t, "nodes", f.nodes[0].Stats().Nodes, 1)
	})
}

func TestAnIdleNodeMakesNoCallsAndStopsBeingCounted(t *testing.T) {
	withFleet(t, 3, monthly, func(t *testing.T, f *fleet) {
		time.Sleep(2 * time.Second)
		calls := f.db.callCount()
		time.Sleep(time.Hour)
		expect(t, "calls", f.db.callCount(), calls)
		f.nodes = f.nodes[:2]
		for range 200 {
			f.greet()
			expect(t, "nodes", f.nodes[0].Stats().Nodes, 2)
		}
	})
}

func TestNodesAreStillCountedWhileTheyHaveYetToNoticeAFlush(t *testing.T) {
	withFleet(t, 3, weir.PerHour(100), func(t *testing.T, f *fleet) {
		a := f.nodes[0]
		keepBusy := func(seconds int) {
			for range seconds {
				a.ask("busy")
				time.Sleep(time.Second)
			}
		}
		f.db.flush()
		keepBusy(30)
		expect(t, "nodes at first", a.Stats().Nodes, 3)
		keepBusy(60)
		expect(t, "nodes once the others have stayed away", a.Stats().Nodes, 1)
	})
}

func TestALimitThatIsFirstUsedInAnOutageIsSharedOutLikeTheOthers(t *testing.T) {
	withFleet(t, 4, monthly, func(t *testing.T, f *fleet) {
		f.fail(refusing)
		added := member{t, mustNew(t, "added", monthly, quiet, weir.WithStore(f.nodes[0].wire)), nil}
		expect(t, "admitted", added.send(200), 25)
	})
}

// The node has no ticket by which to give that reservation back.
func TestALostReplyCountsItsNodeAgainUntilTheReservationExpires(t *testing.T) {
	withFleet(t, 3, monthly, func(t *testing.T, f *fleet) {
		a := f.nodes[0]
		time.Sleep(time.Minute) // so that its renewal is due
		a.ask("busy")
		a.wire.set(losesReplies)
		time.Sleep(100 * time.Millisecond)
		f.recover()
		f.greet()
		expect(t, "nodes at first", f.nodes[1].Stats().Nodes, 4)
		for range 100 { // 5 minutes
			f.greet()
		}
		expect(t, "nodes in the end", f.nodes[1].Stats().Nodes, 3)
	})
}
