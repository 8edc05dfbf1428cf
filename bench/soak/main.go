// Command soak runs two gateways on one Redis, on loopback, under mixed load,
// while Redis is frozen, killed and restarted, the rules are reloaded and the
// upstream drops. It then holds the upstream's own record of arrivals to the
// limits. It fails on a client over its limit, a request that hangs, an answer
// that nothing explains, or memory or goroutines that grow.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/internal/testenv"
)

var duration = flag.Duration("duration", 10*time.Minute, "how long to run; at least 2m")

const rulesFile = `
rules:
  - {name: everyone, limit: 1000000/min}
  - {name: api, match: {path: /api}, key: "header:X-Client", limit: 20/2s}
  - {name: bulk, match: {path: /bulk}, key: "header:X-Client", limit: [150/2s, 100000/h]}
  - {name: login, match: {path: /login}, key: "body:email", limit: 5/2s, refund_on: [204], ban: 3s}
  - {name: paced, match: {path: /paced}, key: "header:X-Client", limit: {rate: 20/2s, algorithm: leaky-bucket, burst: 3}}
  - {name: edited, match: {path: /other}, limit: %d/min}
`

// window is that of every limit that is checked.
const window = 2 * time.Second

type soak struct {
	t        testing.TB
	redis    *redistest.Server
	upstream *upstream
	nodes    [2]*node
	rules    string // the file's path
	edits    int

	storeDown, upstreamDown spans
}

func main() {
	flag.Parse()
	testenv.Main(func(t testing.TB) {
		if *duration < 2*time.Minute {
			t.Fatalf("-duration %v is too short to meet every fault: use at least 2m", *duration)
		}
		s := &soak{t: t, redis: redistest.Start(t), upstream: startUpstream(t), rules: filepath.Join(t.TempDir(), "weir.yaml")}
		s.editRules()
		binary := filepath.Join(t.TempDir(), "weir")
		if output, err := exec.Command("go", "build", "-C", "..", "-o", binary, "./cmd/weir").CombinedOutput(); err != nil {
			t.Fatalf("building weir (run this in the bench directory): %v\n%s", err, output)
		}
		for i := range s.nodes {
			s.nodes[i] = s.startNode(binary)
		}

		ctx, cancel := context.WithTimeout(t.Context(), *duration)
		defer cancel()
		var running sync.WaitGroup
		var answers tally
		running.Go(func() { answers = s.load(ctx) })
		running.Go(func() { s.watch(ctx) })
		faults := s.disturb(ctx)
		running.Wait()

		fmt.Printf("%v, %d faults, %d edits of the rules\n", *duration, faults, s.edits-1)
		s.checkAnswers(answers)
		s.checkArrivals()
		s.checkNodes()
	})
}

func (s *soak) editRules() {
	s.edits++
	next := s.rules + ".next"
	if err := os.WriteFile(next, fmt.Appendf(nil, rulesFile, s.edits), 0o644); err != nil {
		s.t.Fatal(err)
	}
	if err := os.Rename(next, s.rules); err != nil {
		s.t.Fatal(err)
	}
}

// disturb goes round the faults until ctx ends, and returns how many it made.
func (s *soak) disturb(ctx context.Context) (made int) {
	faults := []func(){
		func() { s.breakStore(s.redis.Freeze, s.redis.Thaw, 5*time.Second) },
		func() { s.breakStore(s.redis.Stop, s.redis.Restart, 5*time.Second) },
		func() { s.upstreamDown.during(func() { s.upstream.drop(3 * time.Second) }) },
		func() { s.breakStore(s.redis.Freeze, s.redis.Thaw, 300*time.Millisecond) },
		func() { s.breakStore(s.redis.Stop, s.redis.Restart, 0) },
	}
	for ; pause(ctx, 12*time.Second); made++ {
		s.editRules() // the reload lands within the fault
		faults[made%len(faults)]()
	}
	return made
}

func (s *soak) breakStore(stop, restore func(), length time.Duration) {
	s.storeDown.during(func() {
		stop()
		time.Sleep(length)
		restore()
		time.Sleep(500 * time.Millisecond) // for the nodes to notice even a short fault
		for _, n := range s.nodes {
			testenv.WaitWithin(s.t, 5*time.Second, "shared counting to resume", func() bool { return n.metrics()["weir_store_up"] == 1 })
		}
	})
}

// pause reports whether ctx is still going after d.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

var began = time.Now()

// now is the one clock of the clients, the upstream and the faults.
func now() time.Duration { return time.Since(began) }

type span struct{ from, to time.Duration }

type spans []span

func (s *spans) during(do func()) {
	from := now()
	do()
	*s = append(*s, span{from, now()})
}

func (s *spans) overlap(other span) bool {
	for _, one := range *s {
		if one.from <= other.to && other.from <= one.to {
			return true
		}
	}
	return false
}
