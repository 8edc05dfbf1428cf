package crossstore

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testenv"
)

const (
	// timeout is long enough that a busy machine is not taken for an outage.
	timeout = time.Second
	// tooLong is still less than the clients' own timeouts.
	tooLong = 2900 * time.Millisecond
)

// A node is one process's limiter of 5 an hour, with a store of its own.
type node struct {
	*weir.Limiter
	t                 *testing.T
	store             weir.Store
	policy            weir.FailurePolicy
	calls, downs, ups atomic.Int64
}

func newNode(t *testing.T, store weir.Store, policy weir.FailurePolicy) *node {
	n := &node{t: t, store: store, policy: policy}
	counters := map[weir.EventKind]*atomic.Int64{weir.EventStoreCall: &n.calls, weir.EventStoreDown: &n.downs, weir.EventStoreUp: &n.ups}
	n.Limiter = newLimiter(t, newName(), weir.PerHour(5), weir.WithStore(store), weir.WithFailurePolicy(policy),
		weir.WithTimeout(timeout), weir.WithLogger(slog.New(slog.DiscardHandler)),
		weir.WithObserver(func(e weir.Event) {
			if counter := counters[e.Kind]; counter != nil {
				counter.Add(1)
			}
		}))
	return n
}

func nodePerPolicy(t *testing.T, b backend, addr string) []*node {
	var nodes []*node
	for _, policy := range []weir.FailurePolicy{weir.FailLocal, weir.FailAllow, weir.FailDeny} {
		nodes = append(nodes, newNode(t, b.connect(t, addr), policy))
	}
	return nodes
}

func (n *node) wantSharedAdmission(key string) {
	n.t.Helper()
	if d, err := n.Allow(n.t.Context(), key); err != nil || !d.Allowed || d.Degraded {
		n.t.Fatalf("%v: got %+v, %v, want the store to admit it", n.policy, d, err)
	}
}

// wantPolicy sends five requests during an outage, of which FailLocal has room for some.
func (n *node) wantPolicy(room int) {
	admitted, callsBefore := 0, n.calls.Load()
	for range 5 {
		start := time.Now()
		d, err := n.Allow(n.t.Context(), "alice")
		if took := time.Since(start); took > tooLong {
			n.t.Errorf("%v: a call took %v with a timeout of %v", n.policy, took, timeout)
		}
		if denies := n.policy == weir.FailDeny; denies && !errors.Is(err, weir.ErrUnavailable) || !denies && (err != nil || !d.Degraded) {
			n.t.Errorf("%v: got %+v, %v during the outage", n.policy, d, err)
		}
		if d.Allowed {
			admitted++
		}
	}
	if want := map[weir.FailurePolicy]int{weir.FailLocal: room, weir.FailAllow: 5}[n.policy]; admitted != want {
		n.t.Errorf("%v: %d admitted during the outage, want %d", n.policy, admitted, want)
	}
	if waited := n.calls.Load() - callsBefore; waited != 1 {
		n.t.Errorf("%v: %d calls waited for the store, want only the first", n.policy, waited)
	}
}

func wantPolicies(nodes []*node, room int) {
	var wg sync.WaitGroup
	for _, n := range nodes {
		wg.Go(func() { n.wantPolicy(room) })
	}
	wg.Wait()
}

func (n *node) wantRecovery() {
	n.t.Helper()
	testenv.WaitFor(n.t, "shared counting to resume", func() bool { return n.ups.Load() > 0 })
	n.wantSharedAdmission("bob")
	if used := usedInStore(n.t, n.store, n.Limiter, "bob"); used != 1 {
		n.t.Errorf("%v: the store has %d used after the outage, want 1", n.policy, used)
	}
	if downs, ups := n.downs.Load(), n.ups.Load(); downs != 1 || ups != 1 {
		n.t.Errorf("%v: reported down %d times and up %d times, want once each", n.policy, downs, ups)
	}
	if d, err := n.Allow(n.t.Context(), "alice"); n.policy == weir.FailLocal && (err != nil || d.Allowed) {
		n.t.Errorf("got %+v, %v, want what was admitted during the outage to count still", d, err)
	}
}

func TestOutages(t *testing.T) {
	eachServer(t, func(t *testing.T, b backend, s server) {
		proxy := testenv.NewProxy(t, s.addr)
		t.Run("stopped", func(t *testing.T) { outage(nodePerPolicy(t, b, s.addr), s.stop, s.restart) })
		t.Run("silent", func(t *testing.T) { outage(nodePerPolicy(t, b, proxy.Addr()), proxy.Silence, proxy.Restore) })
		t.Run("cut off", func(t *testing.T) { outage(nodePerPolicy(t, b, proxy.Addr()), proxy.Cut, proxy.Restore) })
		t.Run("down at start", func(t *testing.T) {
			s.stop()
			nodes := nodePerPolicy(t, b, s.addr)
			wantPolicies(nodes, 5)
			s.restart()
			for _, n := range nodes {
				n.wantRecovery()
			}
		})
		t.Run("waiting under deny", func(t *testing.T) { waitOutlastsOutage(t, b, proxy) })
		t.Run("a lost reply", func(t *testing.T) { lostReplyChargesOnce(t, b, proxy) })
	})
}

func outage(nodes []*node, begin, end func()) {
	for _, n := range nodes {
		for range 3 {
			n.wantSharedAdmission("alice")
		}
	}
	begin()
	wantPolicies(nodes, 2)
	end()
	for _, n := range nodes {
		n.wantRecovery()
	}
}

func waitOutlastsOutage(t *testing.T, b backend, proxy *testenv.Proxy) {
	n := newNode(t, b.connect(t, proxy.Addr()), weir.FailDeny)
	proxy.Cut()
	done := make(chan error, 1)
	go func() { done <- n.Wait(t.Context(), "alice") }()
	testenv.WaitFor(t, "the outage to be met", func() bool { return n.downs.Load() == 1 })
	proxy.Restore()
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	if used := usedInStore(t, n.store, n.Limiter, "alice"); used != 1 {
		t.Errorf("%d used after the wait, want 1", used)
	}
}

func lostReplyChargesOnce(t *testing.T, b backend, proxy *testenv.Proxy) {
	for i, n := range nodePerPolicy(t, b, proxy.Addr()) {
		n.wantSharedAdmission("alice")
		proxy.DropReply(b.chargeMarker)
		_, _ = n.Allow(t.Context(), "alice") // the answer is the policy's, or the store's on a second asking
		if proxy.Dropped() != i+1 {
			t.Fatalf("%v: no reply was dropped", n.policy)
		}
		testenv.WaitFor(t, "the store to be up", func() bool { return !n.Stats().StoreDown })
		if used := usedInStore(t, n.store, n.Limiter, "alice"); used != 2 {
			t.Errorf("%v: %d used after two requests, want 2", n.policy, used)
		}
	}
}

func TestNoOutage(t *testing.T) {
	eachServer(t, func(t *testing.T, b backend, s server) {
		t.Run("callers that hang up", func(t *testing.T) { hangingUpIsNoOutage(t, b.connect(t, s.addr)) })
		t.Run("a refusal covers no lower cost", func(t *testing.T) { refusalCoversNoLowerCost(t, b.connect(t, s.addr)) })
		t.Run("a node with a slow clock", func(t *testing.T) { slowClockChangesNothing(t, b, s.addr) })
	})
}

func hangingUpIsNoOutage(t *testing.T, store weir.Store) {
	lim := newLimiter(t, newName(), weir.PerHour(5), weir.WithStore(store), weir.WithTimeout(20*time.Second))
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			for i := range 100 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i*i)*time.Microsecond)
				d, err := lim.Allow(ctx, "alice")
				cancel()
				if d.Degraded || errors.Is(err, weir.ErrUnavailable) {
					t.Errorf("got %+v, %v from a store that is up", d, err)
					return
				}
				if d.Allowed {
					admitted.Add(1)
				}
			}
		})
	}
	wg.Wait()
	if admitted.Load() > 5 || lim.Stats().StoreDown {
		t.Errorf("%d admitted under a limit of 5, and the store is down: %v", admitted.Load(), lim.Stats().StoreDown)
	}
}

func refusalCoversNoLowerCost(t *testing.T, store weir.Store) {
	lim := newLimiter(t, newName(), weir.PerHour(3), strictly(store)...)
	for i, cost := range []int64{2, 2, 1} {
		if d, err := lim.AllowN(t.Context(), "alice", cost); err != nil || d.Allowed != (i != 1) {
			t.Errorf("request %d, of cost %d: got %+v, %v", i, cost, d, err)
		}
	}
}

func slowClockChangesNothing(t *testing.T, b backend, addr string) {
	check := weir.Check{Name: newName(), Key: "alice", Limit: weir.PerHour(1), Cost: 1}
	take := func(t *testing.T) weir.Decision {
		op := weir.Op{Checks: []weir.Check{check}}
		if err := b.connect(t, addr).Apply(t.Context(), &op); err != nil {
			t.Fatal(err)
		}
		return op.Checks[0].Decision
	}
	// In a bubble, the time is the year 2000.
	synctest.Test(t, func(t *testing.T) {
		if d := take(t); !d.Allowed {
			t.Errorf("the slow node got %+v, want it admitted", d)
		}
	})
	if d := take(t); d.Allowed || d.RetryAfter < 59*time.Minute || d.RetryAfter > time.Hour {
		t.Errorf("the other node got %+v, want it refused for an hour", d)
	}
}
