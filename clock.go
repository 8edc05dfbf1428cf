package weir

import (
	"sync/atomic"
	"time"
)

var (
	started      = time.Now()
	startedNanos = started.UnixNano()
)

// steadyClock reads the time as the start of the process plus the monotonic time
// since. Setting the system clock does not move it, and it costs half of time.Now.
func steadyClock() int64 { return (startedNanos + int64(time.Since(started))) / 1000 }

// A moment is one instant on both clocks, which differ once the system time is set.
type moment struct{ steady, wall int64 }

func readClocks() moment {
	now := time.Now()
	return moment{(startedNanos + int64(now.Sub(started))) / 1000, now.UnixMicro()}
}

// wallRecheck is how soon, in microseconds, a setting of the system time is noticed.
const wallRecheck = 10_000

var lastMoment atomic.Pointer[moment]

// wallClock measures from a recent reading of both clocks, at the cost of steadyClock.
func wallClock() int64 {
	steady, last := steadyClock(), lastMoment.Load()
	if last == nil || uint64(steady-last.steady) > wallRecheck {
		last = new(readClocks())
		lastMoment.Store(last)
		return last.wall
	}
	return last.wall + steady - last.steady
}

// systemClock returns the time for a quota. Windows that begin on the hour or
// at midnight must follow the wall clock; all others measure only spans.
func systemClock(q *quota) int64 {
	if q.algorithm.isAligned() {
		return wallClock()
	}
	return steadyClock()
}
