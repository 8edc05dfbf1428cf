package failover_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
)

func TestNodesShareWhatWasLeftAndTheStoreLearnsOfIt(t *testing.T) {
	eachAlgorithm(t, 120, func(t *testing.T, limit weir.Limit) {
		withFleet(t, 4, limit, func(t *testing.T, f *fleet) {
			expect(t, "nodes", f.nodes[0].Stats().Nodes, 4)
			f.spread(40)
			f.fail(silent)
			// The nodes were last told of 37, 38, 39 and 40, and round up.
			expect(t, "admitted in the outage", f.spread(400), 21+21+21+20)
			expect(t, "unwritten", f.nodes[0].Stats().Unwritten, 1)
			f.recover()
			expect(t, "stored", f.stored(key).Used, 123)
			expect(t, "admitted afterwards", f.spread(8), 0)
		})
	})
}

func TestAKeyThatUsesOneNodeKeepsItsWholeLimit(t *testing.T) {
	eachAlgorithm(t, 100, func(t *testing.T, limit weir.Limit) {
		withFleet(t, 4, limit, func(t *testing.T, f *fleet) {
			var burst sync.WaitGroup // whose answers arrive out of order
			for range 30 {
				burst.Go(func() { f.nodes[0].send(1) })
			}
			burst.Wait()
			f.fail(refusing)
			expect(t, "admitted in the outage", f.nodes[0].send(200), 70)
		})
	})
}

func TestAKeyKeepsItsNodeThoughItsWindowPassesInTheTimeout(t *testing.T) {
	withFleet(t, 4, weir.PerSecond(20), func(t *testing.T, f *fleet) {
		n := f.nodes[0]
		n.send(1)
		n.wire.set(silent)
		n.send(2)
		time.Sleep(10 * time.Millisecond)
		expect(t, "admitted in the outage", n.send(50), 19)
	})
}

func TestABucketDrainsAtOneRateThroughAnOutage(t *testing.T) {
	withFleet(t, 4, weir.Limit{Count: 4, Window: time.Second, Burst: 40, Algorithm: weir.TokenBucket}, func(t *testing.T, f *fleet) {
		f.spread(48)
		f.fail(refusing)
		admitted := 0
		for range 60 {
			time.Sleep(time.Second)
			admitted += f.spread(16)
		}
		f.heal()
		time.Sleep(500 * time.Millisecond)
		admitted += f.spread(100)
		if admitted < 240 || admitted > 242+2*4 {
			t.Fatalf("%d admitted in a minute at 4 a second", admitted)
		}
	})
}

func TestSharesEndWhenEveryNodeHasWritten(t *testing.T) {
	withFleet(t, 3, weir.PerHour(99), func(t *testing.T, f *fleet) {
		f.fail(refusing)
		f.heal()
		time.Sleep(400 * time.Millisecond)
		expect(t, "catching up", f.nodes[0].Stats().CatchingUp, false)
		expect(t, "admitted", f.nodes[0].send(200), 99)
	})
}

func TestSharesLastFiveSecondsForANodeThatStaysAway(t *testing.T) {
	withFleet(t, 3, weir.PerHour(99), func(t *testing.T, f *fleet) {
		f.fail(refusing)
		f.nodes[0].wire.set(healthy)
		time.Sleep(time.Second)
		expect(t, "catching up", f.nodes[0].Stats().CatchingUp, true)
		expect(t, "admitted while catching up", f.nodes[0].send(200), 33)
		expect(t, "stored", f.stored(key).Used, 33)
		time.Sleep(5 * time.Second)
		expect(t, "admitted afterwards", f.nodes[0].send(200), 66)
	})
}

func TestGoingOverAShareStartsNoBan(t *testing.T) {
	withFleet(t, 1, weir.PerHour(10), func(t *testing.T, f *fleet) {
		f.fail(refusing)
		d, err := f.nodes[0].AllowN(t.Context(), key, 5)
		must(t, err)
		expect(t, "a cost above the share", [2]bool{d.Allowed, d.Never}, [2]bool{})
		expect(t, "admitted", f.nodes[0].send(9), 4)
		expect(t, "retry", f.nodes[0].ask(key).RetryAfter, 5*time.Second)
		f.recover()
		expect(t, "admitted afterwards", f.nodes[0].send(6), 6)
	}, weir.WithNodes(3), weir.WithBan(time.Hour))
}

func TestABanThatOutlastsItsUsageGivesNoNodeTheWholeLimit(t *testing.T) {
	withFleet(t, 3, weir.PerSecond(6), func(t *testing.T, f *fleet) {
		f.spread(9)
		time.Sleep(2 * time.Second)
		f.spread(3)
		f.fail(refusing)
		time.Sleep(2 * time.Second)
		expect(t, "admitted", f.spread(30), 6)
	}, weir.WithBan(3*time.Second))
}

func TestAnOutageUndoesNoReset(t *testing.T) {
	withFleet(t, 2, monthly, func(t *testing.T, f *fleet) {
		a, b := f.nodes[0], f.nodes[1]
		expect(t, "admitted", a.send(101), 100)
		must(t, b.Reset(t.Context(), key))
		time.Sleep(time.Second)
		a.send(1)
		f.fail(silent)
		expect(t, "admitted in the outage", a.send(99), 99)
		expect(t, "losses", f.log.count("lost its data"), 0)
	}, weir.WithBan(24*time.Hour))
}

func TestNothingOfAnOutageIsLeftAfterwards(t *testing.T) {
	withFleet(t, 2, monthly, func(t *testing.T, f *fleet) {
		f.fail(refusing)
		f.nodes[0].send(50)
		f.recover()
		time.Sleep(20 * 24 * time.Hour)
		expect(t, "admitted", f.nodes[0].send(60), 50)
		expect(t, "degraded", f.nodes[0].ask(key).Degraded, false)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		start := time.Now()
		expect(t, "a hopeless wait fails at once", f.nodes[0].Wait(ctx, key) != nil && time.Since(start) < time.Second, true)
	})
}

// Each case is a schedule that passes a bound, unless that has the condition in its name.
func TestTheBoundsHaveConditions(t *testing.T) {
	t.Run("all nodes lose the store", func(t *testing.T) {
		withFleet(t, 4, weir.PerHour(100), func(t *testing.T, f *fleet) {
			admitted := f.spread(8)
			f.fail(refusing, f.nodes[1:]...)
			expect(t, "admitted", admitted+f.spread(1000), 100+24+24+23)
		})
	})
	t.Run("the nodes have counted each other", func(t *testing.T) {
		withFleet(t, 2, weir.PerHour(100), func(t *testing.T, f *fleet) {
			f.join()
			f.fail(refusing)
			expect(t, "admitted", f.spread(1000), 50+50+100)
		})
	})
	t.Run("the nodes lose the store together", func(t *testing.T) {
		withFleet(t, 4, weir.PerMinute(10), func(t *testing.T, f *fleet) {
			// Each node in turn has the key to itself, and is cut off while it does.
			for i, n := range f.nodes {
				n.send(1)
				f.fail(refusing, n)
				for range 4 {
					time.Sleep(20 * time.Second)
					for _, cutOff := range f.nodes[:i+1] {
						cutOff.send(1)
					}
				}
			}
			time.Sleep(time.Minute)
			expect(t, "admitted", f.spread(1000), 4*10)
		})
	})
	t.Run("the store loses no data", func(t *testing.T) {
		withFleet(t, 2, weir.PerHour(100), func(t *testing.T, f *fleet) {
			a, b := f.nodes[0], f.nodes[1]
			admitted := f.spread(4) + b.send(46)
			f.fail(refusing)
			f.db.flush()
			admitted += a.send(45)
			a.wire.set(healthy) // its notes now hide most of what only b knows
			time.Sleep(time.Second)
			f.recover()
			expect(t, "admitted", admitted+f.spread(1000), 145)
		})
	})
}

func TestWhatTheStoreAdmitsAndAShareRefusesIsRefunded(t *testing.T) {
	withFleet(t, 2, weir.PerHour(10), func(t *testing.T, f *fleet) {
		a := f.nodes[0]
		f.fail(refusing)
		a.wire.set(healthy)
		time.Sleep(time.Second)
		var admitted atomic.Int64
		var burst sync.WaitGroup // all of which fits the share when it is sent
		for range 10 {
			burst.Go(func() { admitted.Add(int64(a.send(1))) })
		}
		burst.Wait()
		f.recover()
		expect(t, "admitted", admitted.Load(), 5)
		expect(t, "stored", f.stored(key).Used, 5)
	})
}

func TestReportsFromOneOutageDoNotEndTheSharesOfTheNext(t *testing.T) {
	withFleet(t, 2, weir.PerHour(100), func(t *testing.T, f *fleet) {
		a, b := f.nodes[0], f.nodes[1]
		f.fail(refusing)
		f.heal()
		time.Sleep(time.Second)
		f.fail(refusing)
		expect(t, "admitted without the store", b.send(100), 50)
		a.wire.set(healthy)
		time.Sleep(time.Second)
		expect(t, "admitted while those are unwritten", a.send(100), 50)
	})
}

func TestAnAnswerFromBeforeTheStoreCaughtUpIsHeldToTheShare(t *testing.T) {
	withFleet(t, 1, weir.PerHour(10), func(t *testing.T, f *fleet) {
		f.intercept(func(ctx context.Context, w *wire, op *weir.Op) error {
			if op.Kind == weir.OpAdd {
				time.Sleep(200 * time.Millisecond)
			}
			return answerLate(isLarge)(ctx, w, op)
		})
		a, answers := f.nodes[0], make(chan bool)
		f.fail(refusing)
		a.send(7)
		f.heal()
		time.Sleep(300 * time.Millisecond) // the store is back, and has yet to get the note
		for range 2 {
			go func() { answers <- a.admits(3) }()
		}
		admitted := 0
		for range 2 {
			if <-answers {
				admitted += 3
			}
		}
		f.recover()
		expect(t, "admitted after the outage", admitted+a.send(10), 3)
	})
}
