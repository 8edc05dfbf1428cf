package weir

import (
	"errors"
	"math"
	"runtime"
	"time"
	"weak"
)

// The sweep gives the memory of expired keys back. It runs on a timer that
// refers to the store weakly, so a store that is dropped leaves nothing running.
const (
	// sweepGrace keeps an expired key a little longer, for callers that read the
	// clock before the sweep did.
	sweepGrace = 1_000_000
	// sweepDelay, from the first expiry to the sweep, lets expired keys gather.
	sweepDelay = 3 * sweepGrace
	// sweepFloor is the size below which a store is not worth a timer.
	sweepFloor = 16 << 10
	// longestSweepDelay bounds the timers that are out of date and yet to fire.
	longestSweepDelay = 10 * time.Minute
	// injectedSweepDelay spaces sweeps in real time, however fast an injected clock runs.
	injectedSweepDelay = 100 * time.Millisecond
	// sweepPending is the due time while that delay runs.
	sweepPending = longAgo
)

// The values of MemoryStore.clockKind.
const (
	clockUnknown = iota
	clockSystem
	clockInjected
)

// useClock keeps one kind of clock to a store, or a sweep on one would delete
// keys that are live on the other.
func (m *MemoryStore) useClock(injected bool) error {
	kind := int32(clockSystem)
	if injected {
		kind = clockInjected
	}
	if !m.clockKind.CompareAndSwap(clockUnknown, kind) && m.clockKind.Load() != kind {
		return errors.New("limiters that share a memory store must all use WithClock, or none")
	}
	return nil
}

// now never calls an injected clock, which need not be safe for use from
// another goroutine.
func (m *MemoryStore) now() moment {
	if m.clockKind.Load() == clockInjected {
		seen := m.seen.Load()
		return moment{seen, seen}
	}
	return readClocks()
}

// see notes a reading of an injected clock, which no timer can wait for.
func (m *MemoryStore) see(clock int64) {
	m.seen.Store(clock)
	if due := m.sweepDue.Load(); due != sweepPending && clock-sweepDelay >= due && m.sweepDue.CompareAndSwap(due, sweepPending) {
		m.setTimer(injectedSweepDelay, sweepPending)
	}
}

// sweepAfter sees to it that a sweep follows soon after the given expiry.
func (m *MemoryStore) sweepAfter(expiry int64) {
	for {
		due := m.sweepDue.Load()
		if expiry+sweepGrace >= due || m.bytes.Load() < sweepFloor {
			return
		}
		if m.sweepDue.CompareAndSwap(due, expiry) {
			break
		}
	}
	if m.clockKind.Load() != clockInjected {
		m.setTimer(min(toDuration(expiry+sweepDelay-m.now().steady), longestSweepDelay), expiry)
	}
}

// setTimer never stops an earlier timer, which may belong to another
// testing/synctest bubble. That one finds itself out of date and does nothing.
func (m *MemoryStore) setTimer(delay time.Duration, due int64) {
	store := weak.Make(m)
	time.AfterFunc(delay, func() {
		if m := store.Value(); m != nil && m.sweepDue.CompareAndSwap(due, math.MaxInt64) {
			m.sweep()
		}
	})
}

func (m *MemoryStore) sweep() {
	now, soonest := m.now(), int64(math.MaxInt64)
	m.eachSegment(func(g *segment) {
		freed := g.each(now, func(s standing) bool {
			if s.life <= -sweepGrace {
				return false
			}
			soonest = min(soonest, s.life)
			return true
		})
		if slots := slotsFor(g.keys + g.keys/2); slots < len(g.hashes) {
			freed -= g.resize(slots)
		}
		m.bytes.Add(-freed)
	})
	if soonest != math.MaxInt64 {
		m.sweepAfter(now.steady + soonest)
	}
}

// eachSegment holds a shard's lock for one segment at a time. It walks by hash,
// so splits along the way make it skip and repeat nothing.
func (m *MemoryStore) eachSegment(visit func(*segment)) {
	for i := range m.shards {
		sh := &m.shards[i]
		for hash, more := uint64(0), true; more; more = hash != 0 {
			sh.mu.Lock()
			g := sh.find(hash).segment
			visit(g)
			hash += 1 << (63 - g.depth) << 1
			large := len(g.hashes) >= largeSlots
			sh.mu.Unlock()
			if large {
				runtime.Gosched()
			}
		}
	}
}

// MemoryStats describes a [MemoryStore].
type MemoryStats struct {
	Keys      int64 // includes those that expired in the last few seconds
	Bytes     int64
	Evictions int64 // live keys forgotten for lack of room, ever
}

// Stats returns the store's current figures.
func (m *MemoryStore) Stats() MemoryStats {
	if m.bytes.Load() < sweepFloor {
		m.sweep()
	}
	stats := MemoryStats{Bytes: m.bytes.Load(), Evictions: m.evictions.Load()}
	m.eachSegment(func(g *segment) { stats.Keys += int64(g.keys) })
	return stats
}
