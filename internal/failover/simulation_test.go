package failover_test

import (
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testenv/bubble"
)

var seeds = flag.Uint64("seeds", 4, "random schedules for each kind of weather in the simulation")

const (
	runTime = 100 * time.Second
	banTime = time.Hour
	// recovery is how long after its last fault the store must hold all that it missed.
	recovery = 8 * time.Second
)

// Weather is which troubles a run may meet, besides stalls, outages and lost replies.
type weather struct {
	name                                   string
	partitions, flushes, churn, lostWrites bool
	lag                                    time.Duration // so that a key's calls overlap
}

func TestSimulation(t *testing.T) {
	for _, w := range []weather{
		{name: "outages"},
		{name: "lost writes", lostWrites: true},
		{name: "partitions", partitions: true},
		{name: "flushes", flushes: true},
		{name: "churn", churn: true},
		{name: "busy machines", lag: 150 * time.Millisecond},
		{name: "everything", partitions: true, flushes: true, churn: true, lostWrites: true},
	} {
		for seed := range *seeds {
			t.Run(fmt.Sprintf("%s/seed %d", w.name, seed), func(t *testing.T) {
				t.Parallel()
				bubble.Test(t, func(t *testing.T) {
					s := newSimulation(t, w, seed)
					s.run()
					s.check()
				})
			})
		}
	}
}

type node struct {
	wire        *wire
	api, logins *weir.Limiter
}

type simulation struct {
	*testing.T
	weather
	db    *database
	limit weir.Limit
	start time.Time
	seed  uint64

	mu       sync.Mutex
	serving  []*node
	all      []*node
	fault    fault // that the whole fleet is under
	schedule []string
	clients  []*client
	flushed  []time.Duration
	// Whether only some nodes were struck, and how many joined after the start.
	wasPartitioned bool
	joined         int64
}

func newSimulation(t *testing.T, w weather, seed uint64) *simulation {
	rng := rand.New(rand.NewPCG(seed, 2))
	s := &simulation{T: t, weather: w, db: newDatabase(seed), start: time.Now(), seed: seed}
	s.limit = []weir.Limit{
		{Count: 40, Window: 20 * time.Second},
		{Count: 150, Window: 30 * time.Second},
		{Count: 300, Window: time.Hour},
		{Count: 300, Calendar: weir.CalendarMonth},
	}[seed%4]
	for range 2 + rng.IntN(7) {
		s.join()
	}
	return s
}

func (s *simulation) join() {
	n := &node{wire: &wire{database: s.db, number: len(s.all), fault: s.fault}}
	n.wire.lag.Store(int64(s.lag))
	options := []weir.Option{weir.WithStore(n.wire), weir.WithLogger(slog.New(slog.DiscardHandler))}
	n.api = mustNew(s.T, "api", s.limit, options...)
	n.logins = mustNew(s.T, "logins", s.limit, append(options, weir.WithBan(banTime))...)
	s.serving, s.all = append(s.serving, n), append(s.all, n)
}

func (s *simulation) note(format string, args ...any) { //nolint:forbidigo // the signature of Printf
	s.schedule = append(s.schedule, fmt.Sprintf("%v: ", s.now().Round(time.Millisecond))+fmt.Sprintf(format, args...))
}

func (s *simulation) now() time.Duration { return time.Since(s.start) }

// window is the limit's, or for a long one the whole run.
func (s *simulation) window() time.Duration {
	if s.isLong() {
		return 2 * runTime
	}
	return s.limit.Window
}

func (s *simulation) isLong() bool { return s.limit.Window == 0 || s.limit.Window > runTime }

// gap is the time between requests at twice the limit.
func (s *simulation) gap() time.Duration {
	return min(s.window(), runTime) / time.Duration(2*s.limit.Count)
}

func (s *simulation) run() {
	var running sync.WaitGroup
	// Until the nodes have counted each other.
	for range 40 {
		for _, n := range s.all {
			s.greet(n)
		}
		time.Sleep(50 * time.Millisecond)
	}
	for i, habit := range habits {
		s.launch(&running, habit, uint64(i))
	}
	time.Sleep(s.window() / 8)
	s.disturb(&running)
	running.Wait()
	// An idle node makes no calls, so only traffic shows it a loss.
	for _, n := range s.all {
		s.greet(n)
	}
	time.Sleep(recovery)
}

func (s *simulation) greet(n *node) {
	_, _ = weir.PeekAll(s.Context(), n.api.Charge("hello", 1), n.logins.Charge("hello", 1))
}

func (s *simulation) disturb(running *sync.WaitGroup) {
	rng := rand.New(rand.NewPCG(s.seed, 3))
	lengths := []time.Duration{30 * time.Millisecond, 550 * time.Millisecond, 1300 * time.Millisecond, 4 * time.Second, 25 * time.Second}
	faults := []fault{refusing, silent, silent, losesReplies}
	if s.lostWrites {
		faults = append(faults, losesWrites)
	}
	for i := uint64(0); s.now() < runTime; i++ {
		f, length := faults[rng.IntN(len(faults))], min(lengths[rng.IntN(len(lengths))], runTime-s.now())
		s.locked(func() { s.begin(rng, f, length) })
		time.Sleep(length / 2)
		if length > 3*time.Second {
			s.launch(running, newcomer, 100+i)
		}
		s.locked(func() { s.surprise(rng) })
		time.Sleep(length / 2)
		s.locked(s.heal)
		time.Sleep(time.Duration(rng.Int64N(int64(6 * time.Second))))
		s.locked(func() { s.surprise(rng) })
		time.Sleep(time.Duration(rng.Int64N(int64(3 * time.Second))))
	}
}

func (s *simulation) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *simulation) begin(rng *rand.Rand, f fault, length time.Duration) {
	isPartition := s.partitions && rng.IntN(2) == 0
	var struck []int
	for i, n := range s.all {
		if !isPartition || rng.IntN(2) == 0 {
			n.wire.set(f)
			struck = append(struck, i)
		}
	}
	if !isPartition {
		s.fault = f
	}
	s.wasPartitioned = s.wasPartitioned || isPartition
	s.note("fault %d on nodes %v for %v", f, struck, length)
}

func (s *simulation) heal() {
	s.fault = healthy
	for _, n := range s.all {
		n.wire.set(healthy)
	}
}

func (s *simulation) surprise(rng *rand.Rand) {
	switch n := rng.IntN(8); {
	case s.flushes && n < 2:
		s.db.flush()
		s.flushed = append(s.flushed, s.now())
		s.note("flush")
	case s.churn && n == 2 && len(s.all) < 8:
		s.join()
		s.joined++
		s.note("a node joins")
	case s.churn && n == 3 && len(s.serving) > 2:
		s.serving = slices.Delete(slices.Clone(s.serving), 1, 2) // the first keeps its client
		s.note("a node leaves")
	}
}
