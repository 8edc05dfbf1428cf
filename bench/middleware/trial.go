package main

import (
	"log"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A trial is one contender on one workload.
type trial struct {
	name        string
	handler     http.Handler
	requests    []*http.Request
	status      int // what every request must get
	nanos       []float64
	allocations float64
}

func newTrial(c contender, w workload) *trial {
	ok := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) })
	t := &trial{name: c.name + " on " + w.name, handler: c.open(w)(ok), requests: w.requests(), status: http.StatusOK}
	if w.count == scarce {
		t.send(newSink(), 0, scarce*len(t.requests))
		t.status = http.StatusTooManyRequests
	}
	return t
}

// send serves n requests, beginning with the one at index first.
func (t *trial) send(out *sink, first, n int) {
	for i := range n {
		clear(out.header)
		out.status = 0
		t.handler.ServeHTTP(out, t.requests[(first+i)%len(t.requests)])
		if out.status != t.status || len(out.header) < 3 {
			log.Fatalf("%s: got status %d with headers %v, want %d with the limit's", t.name, out.status, out.header, t.status)
		}
	}
}

func (t *trial) round(cores int) {
	const batch = 1000
	var (
		before, after runtime.MemStats
		workers       sync.WaitGroup
		sent          atomic.Int64
	)
	runtime.GC()
	runtime.ReadMemStats(&before)
	start := time.Now()
	for core := range cores {
		workers.Go(func() {
			for out := newSink(); time.Since(start) < *length; sent.Add(batch) {
				t.send(out, core*len(t.requests)/cores, batch)
			}
		})
	}
	workers.Wait()
	t.nanos = append(t.nanos, float64(time.Since(start))/float64(sent.Load()))
	runtime.ReadMemStats(&after)
	t.allocations = float64(after.Mallocs-before.Mallocs) / float64(sent.Load())
}

func (t *trial) median() float64 { return slices.Sorted(slices.Values(t.nanos))[len(t.nanos)/2] }

// A sink is a ResponseWriter that costs next to nothing.
type sink struct {
	header http.Header
	status int
	_      [64]byte // keeps two cores' sinks off one cache line
}

func newSink() *sink { return &sink{header: http.Header{}} }

func (s *sink) Header() http.Header         { return s.header }
func (s *sink) WriteHeader(status int)      { s.status = status }
func (s *sink) Write(b []byte) (int, error) { return len(b), nil }
