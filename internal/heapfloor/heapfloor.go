// Package heapfloor spares a server with a small heap from collecting garbage
// dozens of times a second.
package heapfloor

import (
	"os"
	"sync"
)

// floorBytes is how much more garbage may gather between collections.
const floorBytes = 32 << 20

// ballast counts as live heap, which sets the collector's pace. It is never
// written, so the system gives it no memory. Unlike a higher GOGC, its cost does
// not grow with the heap.
var ballast []byte //nolint:unused // it works by existing

// Raise sets the floor, unless the operator has tuned the collector.
var Raise = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, floorBytes)
	}
})
