package weir

import "time"

var (
	started      = time.Now()
	startedNanos = started.UnixNano()
)

// steadyClock reads the time as the start of the process plus the monotonic time
// since. Setting the system clock does not move it, and it costs half of time.Now.
func steadyClock() int64 { return (startedNanos + int64(time.Since(started))) / 1000 }

// systemClock returns the time for a quota. Windows that begin on the hour or
// at midnight must follow the wall clock; all others measure only spans.
func systemClock(q *quota) int64 {
	if q.algorithm.isAligned() {
		return time.Now().UnixMicro()
	}
	return steadyClock()
}
