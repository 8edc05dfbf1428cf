package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// plenty is a count per minute that no run uses up.
const plenty = 1_000_000_000

// A workload is a stream of calls, and the share of them that must be admitted.
type workload struct {
	name   string
	keys   int
	count  int
	window time.Duration
	kind   kind
}

type kind int

const (
	admitting kind = iota
	refusing
	newKeys
)

func workloads() []workload {
	return []workload{
		{"admit, 1 key", 1, plenty, time.Minute, admitting},
		{"admit, 1,000 keys", 1000, plenty, time.Minute, admitting},
		// Within the run, a key makes one entry under the first limit and several under the second.
		{"admit, 1,000,000 keys, 1000/h", 1_000_000, 1000, time.Hour, admitting},
		{"admit, 1,000,000 keys, 1000/min", 1_000_000, 1000, time.Minute, admitting},
		{"refuse, 1 key", 1, 100, 24 * time.Hour, refusing},
		{"refuse, 1,000 keys", 1000, 100, 24 * time.Hour, refusing},
		{"new keys", 1_000_000, 100, time.Minute, newKeys},
	}
}

func address(i int) string { return fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255) }

// shuffled returns every key about equally often, in a seeded random order. It
// goes round at least three times, in a new order each time, or a limiter's
// allocations would lie in memory in the order that they are asked for.
func shuffled(keys int, name func(int) string) []string {
	rng := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	for range max(3, 1<<14/keys) {
		for _, i := range rng.Perm(keys) {
			text.WriteString(name(i) + " ")
		}
	}
	return strings.Fields(text.String())
}

var streams = map[int][]string{}

func addresses(keys int) []string {
	if streams[keys] == nil {
		streams[keys] = shuffled(keys, address)
	}
	return streams[keys]
}

func (w workload) time(c contender, cores int) result {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
	stream := addresses(w.keys)
	if w.keys <= 1000 && w.kind == admitting && c.name == "sliding-log" {
		// It would keep an entry for every microsecond of the run, and fill the store.
		w.window = 100 * time.Millisecond
	}
	allow, closeIt := c.open(w.count, w.window)
	defer closeIt()
	switch w.kind {
	case newKeys:
		runtime.GC()
		return timeCalls(c.name+": "+w.name, allow, stream[:w.keys], cores, w.keys, 1)
	case refusing:
		for i := range w.keys * w.count {
			allow(address(i % w.keys))
		}
		return median(c.name+": "+w.name, allow, stream, cores, 0)
	default:
		// A large table gets long enough for its keys to have a history.
		warm(allow, stream, time.Duration(w.keys)*2*time.Microsecond)
		return median(c.name+": "+w.name, allow, stream, cores, 1)
	}
}

// warm introduces each key as a string of its own, as a request would, in an
// order that is not the stream's. It then follows the stream for a while.
func warm(allow func(string) bool, stream []string, least time.Duration) {
	start := time.Now()
	for _, i := range rand.Perm(len(stream) / 3) {
		allow(strings.Clone(stream[i]))
	}
	for i := 0; time.Since(start) < least; i++ {
		allow(stream[i%len(stream)])
	}
}

func median(what string, allow func(string) bool, stream []string, cores int, share float64) result {
	runtime.GC()
	const trial = 20_000
	calls := int(float64(*round) / timeCalls(what, allow, stream, cores, trial, share).value)
	results := make([]result, 5)
	for i := range results {
		results[i] = timeCalls(what, allow, stream, cores, calls, share)
	}
	slices.SortFunc(results, func(a, b result) int { return int(1000 * (a.value - b.value)) })
	return results[len(results)/2]
}

// timeCalls returns elapsed time over all calls, so two cores that scale show half.
func timeCalls(what string, allow func(string) bool, stream []string, cores, calls int, share float64) result {
	admitted := make([]int, cores)
	offset := rand.IntN(len(stream))
	var before, after runtime.MemStats
	var callers sync.WaitGroup
	runtime.ReadMemStats(&before)
	start := time.Now()
	for core := range cores {
		callers.Go(func() {
			next, n := (offset+core*len(stream)/cores)%len(stream), 0
			for range calls / cores {
				if allow(stream[next]) {
					n++
				}
				next++
				if next == len(stream) {
					next = 0
				}
			}
			admitted[core] = n
		})
	}
	callers.Wait()
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	for _, n := range admitted {
		got := float64(n) / float64(calls/cores)
		if got < share-0.001 || got > share+0.001 {
			log.Fatalf("%s: admitted %.2f%%, want %.0f%%", what, 100*got, 100*share)
		}
	}
	return result{float64(elapsed) / float64(calls), float64(after.Mallocs-before.Mallocs) / float64(calls)}
}
