package failover_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
)

// lostAdditions loses the reply to its first three operations that add notes.
type lostAdditions struct {
	*wire
	additions atomic.Int64
}

func (s *lostAdditions) Apply(ctx context.Context, op *weir.Op) error {
	err := s.wire.Apply(ctx, op)
	if err == nil && op.Kind == weir.OpAdd && s.additions.Add(1) <= 3 {
		return errNetwork
	}
	return err
}

func TestNotesWhoseReplyIsLostCountOnce(t *testing.T) {
	withFleet(t, 1, weir.PerHour(10), func(t *testing.T, f *fleet) {
		store := &lostAdditions{wire: f.nodes[0].wire}
		f.nodes[0].Limiter = mustNew(t, "api", f.limit, weir.WithStore(store))
		f.fail(refusing)
		f.nodes[0].send(4)
		f.recover()
		expect(t, "attempts", store.additions.Load(), 4)
		expect(t, "stored", f.stored(key).Used, 4)
	})
}

func TestNotesKeepTheirTimes(t *testing.T) {
	withFleet(t, 2, weir.PerMinute(10), func(t *testing.T, f *fleet) {
		f.fail(refusing)
		f.nodes[0].send(3)
		time.Sleep(30 * time.Second)
		f.nodes[1].send(2)
		time.Sleep(10 * time.Second)
		f.recover()
		expect(t, "stored", f.stored(key).Used, 5)
		time.Sleep(13 * time.Second)
		expect(t, "stored a minute after the first", f.stored(key).Used, 2)
	})
}

func TestABanFromAnOutageReachesEveryNodeAndRefusalsCostNothing(t *testing.T) {
	withFleet(t, 2, weir.PerMinute(5), func(t *testing.T, f *fleet) {
		f.nodes[0].send(1)
		f.fail(refusing)
		expect(t, "admitted", f.nodes[0].send(10), 4)
		time.Sleep(time.Minute)
		f.recover()
		expect(t, "admitted afterwards", f.spread(6), 0)
		expect(t, "stored", f.stored(key).Used, 0)
		expect(t, "banned", f.nodes[1].ask(key).Banned, true)
	}, weir.WithBan(time.Hour))
}

func TestNotesPastTheirBoundAreCountedAndLogged(t *testing.T) {
	const keys, bound = 5000, 1 << 20
	withFleet(t, 1, weir.PerHour(5), func(t *testing.T, f *fleet) {
		n := f.nodes[0]
		f.fail(refusing)
		for i := range keys {
			expect(t, "admitted", n.ask(strconv.Itoa(i)).Allowed, true)
		}
		stats := n.Stats()
		expect(t, "noted or dropped", stats.Unwritten+stats.Dropped, keys)
		expect(t, "some of each, within the bound", stats.Unwritten > 500 && stats.Dropped > 0 && stats.Bytes <= bound, true)
		f.recover()
		var stored int64
		for i := range keys {
			stored += f.stored(strconv.Itoa(i)).Used
		}
		expect(t, "stored", stored, stats.Unwritten)
		expect(t, "logged", f.log.count("will not learn"), 1)
	}, weir.WithOutageMemory(bound))
}

func TestALongOutageKeepsOnlyTheNotesThatStillCount(t *testing.T) {
	withFleet(t, 1, weir.PerSecond(5), func(t *testing.T, f *fleet) {
		f.fail(refusing)
		for i := range 20_000 {
			f.nodes[0].ask(strconv.Itoa(i))
			time.Sleep(10 * time.Millisecond)
		}
		expect(t, "dropped", f.nodes[0].Stats().Dropped, 0)
	}, weir.WithOutageMemory(1<<20))
}

func TestAnUnreadableStateHoldsUpNoOtherNote(t *testing.T) {
	withFleet(t, 1, weir.PerHour(5), func(t *testing.T, f *fleet) {
		f.nodes[0].ask("bob")
		f.fail(refusing)
		f.nodes[0].ask("bob")
		f.nodes[0].send(2)
		damaged := f.db.snapshot()
		damaged[[2]string{"api:rolling:3600000000", "bob"}] = []byte("junk")
		f.db.goBackTo(damaged)
		f.recover()
		expect(t, "stored", f.stored(key).Used, 2)
		expect(t, "dropped", f.nodes[0].Stats().Dropped, 1)
	})
}

func TestANoteThatIsSentAgainKeepsItsTimes(t *testing.T) {
	withFleet(t, 1, weir.PerMinute(10), func(t *testing.T, f *fleet) {
		a, start := &f.nodes[0], time.Now()
		a.Limiter = mustNew(t, "api", f.limit, quiet, weir.WithStore(storeFunc(func(ctx context.Context, op *weir.Op) error {
			if op.Kind == weir.OpAdd && time.Since(start) < 5*time.Second {
				return errNetwork
			}
			return a.wire.Apply(ctx, op)
		})))
		f.fail(refusing)
		a.send(1)
		must(t, a.Ban(t.Context(), "banned", time.Minute))
		f.recover()
		for _, k := range []string{key, "banned"} {
			expect(t, k+" is clear after", (time.Since(start) + f.stored(k).ResetAfter).Round(time.Second), time.Minute)
		}
	})
}

func TestWrittenNotesGiveTheirRoomBack(t *testing.T) {
	withFleet(t, 1, weir.PerHour(100), func(t *testing.T, f *fleet) {
		a := f.nodes[0]
		for range 10 {
			f.fail(refusing)
			for i := range 20 {
				a.ask(strconv.Itoa(i))
			}
			f.recover()
		}
		expect(t, "dropped", a.Stats().Dropped, 0)
		expect(t, "evicted", a.Stats().Evictions, 0)
	}, weir.WithOutageMemory(weir.MinMemory))
}

func TestANoteWhoseReplyWasLostCountsOnceAfterALongOutage(t *testing.T) {
	withFleet(t, 1, monthly, func(t *testing.T, f *fleet) {
		var hasWritten atomic.Bool
		f.intercept(func(ctx context.Context, w *wire, op *weir.Op) error {
			err := w.Apply(ctx, op)
			if op.Kind == weir.OpAdd && !hasWritten.Swap(true) {
				w.set(refusing)
				return errNetwork
			}
			return err
		})
		f.fail(refusing)
		f.nodes[0].send(7)
		f.heal()
		time.Sleep(10 * time.Minute)
		expect(t, "unconfirmed", f.nodes[0].Stats().Unwritten, 1)
		f.recover()
		expect(t, "stored", f.stored(key).Used, 7)
	})
}

func TestANoteThatIsSentSinglyCountsOnceThoughItsReplyIsLost(t *testing.T) {
	withFleet(t, 1, weir.PerHour(5), func(t *testing.T, f *fleet) {
		var hasLostOne atomic.Bool
		f.intercept(func(ctx context.Context, w *wire, op *weir.Op) error {
			err := w.Apply(ctx, op)
			if err == nil && op.Kind == weir.OpAdd && !hasLostOne.Swap(true) {
				return errNetwork
			}
			return err
		})
		a := f.nodes[0]
		f.fail(refusing)
		a.ask("bob")
		a.send(2)
		a.ask("carol")
		damaged := f.db.snapshot()
		damaged[[2]string{"api:rolling:3600000000", "bob"}] = []byte("junk")
		f.db.goBackTo(damaged)
		f.recover()
		expect(t, "stored", [2]int64{f.stored(key).Used, f.stored("carol").Used}, [2]int64{2, 1})
	})
}
