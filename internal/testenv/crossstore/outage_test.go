package crossstore

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/bubble"
)

const (
	// timeout is the default.
	timeout = time.Second
	// tooLong is still less than the clients' own timeouts.
	tooLong = 2900 * time.Millisecond
)

// A node is one process's limiter, of 5 an hour unless it is told otherwise, with a store of its own.
type node struct {
	*weir.Limiter
	t                 *testing.T
	store             weir.Store
	policy            weir.FailurePolicy
	calls, downs, ups atomic.Int64
}

func newNode(t *testing.T, store weir.Store, policy weir.FailurePolicy) *node {
	return newNodeOf(t, store, policy, newName(), weir.PerHour(5))
}

func newNodeOf(t *testing.T, store weir.Store, policy weir.FailurePolicy, name string, limit weir.Limit, options ...weir.Option) *node {
	n := &node{t: t, store: store, policy: policy}
	counters := map[weir.EventKind]*atomic.Int64{weir.EventStoreCall: &n.calls, weir.EventStoreDown: &n.downs, weir.EventStoreUp: &n.ups}
	n.Limiter = newLimiter(t, name, limit, append(options, weir.WithStore(store), weir.WithFailurePolicy(policy),
		weir.WithLogger(slog.New(slog.DiscardHandler)),
		weir.WithObserver(func(e weir.Event) {
			if counter := counters[e.Kind]; counter != nil {
				counter.Add(1)
			}
		}))...)
	return n
}

var policies = []weir.FailurePolicy{weir.FailLocal, weir.FailAllow, weir.FailDeny}

func nodePerPolicy(t *testing.T, b backend, addr string) []*node {
	var nodes []*node
	for _, policy := range policies {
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

// wantPolicy sends one request that the store does not answer, and reports whether it was admitted.
func (n *node) wantPolicy(key string) bool {
	start := time.Now()
	d, err := n.Allow(n.t.Context(), key)
	if took := time.Since(start); took > tooLong {
		n.t.Errorf("%v: a call took %v with a timeout of %v", n.policy, took, timeout)
	}
	if denies := n.policy == weir.FailDeny; denies && !errors.Is(err, weir.ErrUnavailable) || !denies && (err != nil || !d.Degraded) {
		n.t.Errorf("%v: got %+v, %v during the outage", n.policy, d, err)
	}
	return d.Allowed
}

// meetOutage has each node make one call that fails, and waits for its probe to fail too.
func meetOutage(nodes ...*node) {
	var wg sync.WaitGroup
	for _, n := range nodes {
		wg.Go(func() { n.wantPolicy("scout") })
	}
	wg.Wait()
	for _, n := range nodes {
		testenv.WaitFor(n.t, "the store to be down", func() bool { return n.downs.Load() > 0 })
	}
}

// wantPolicies sends each node five requests in an outage, of which FailLocal has room for some.
func wantPolicies(nodes []*node, room int) {
	meetOutage(nodes...)
	for _, n := range nodes {
		admitted, callsBefore := 0, n.calls.Load()
		for range 5 {
			if n.wantPolicy("alice") {
				admitted++
			}
		}
		if want := map[weir.FailurePolicy]int{weir.FailLocal: room, weir.FailAllow: 5}[n.policy]; admitted != want {
			n.t.Errorf("%v: %d admitted during the outage, want %d", n.policy, admitted, want)
		}
		if waited := n.calls.Load() - callsBefore; waited != 0 {
			n.t.Errorf("%v: %d calls waited for a store that was down", n.policy, waited)
		}
	}
}

func awaitCaughtUp(t *testing.T, lim *weir.Limiter) {
	t.Helper()
	testenv.WaitFor(t, "the store to catch up", func() bool {
		s := lim.Stats()
		return !s.StoreDown && !s.CatchingUp && s.Unwritten == 0
	})
}

// wantRecovery takes how much of alice's limit the store had admitted itself.
func (n *node) wantRecovery(usedBefore int64) {
	n.t.Helper()
	testenv.WaitFor(n.t, "shared counting to resume", func() bool { return n.ups.Load() > 0 })
	awaitCaughtUp(n.t, n.Limiter)
	n.wantSharedAdmission("bob")
	n.wantInStore("bob", 1)
	if downs, ups := n.downs.Load(), n.ups.Load(); downs != 1 || ups != 1 {
		n.t.Errorf("%v: reported down %d times and up %d times, want once each", n.policy, downs, ups)
	}
	if used := usedInStore(n.t, n.store, n.Limiter, "scout"); used > 1 {
		n.t.Errorf("%v: the one call that met the outage was charged %d times", n.policy, used)
	}
	if n.policy == weir.FailLocal {
		n.wantInStore("alice", 5)
	} else {
		n.wantInStore("alice", usedBefore)
	}
}

func (n *node) wantInStore(key string, want int64) {
	n.t.Helper()
	if used := usedInStore(n.t, n.store, n.Limiter, key); used != want {
		n.t.Errorf("%v: the store has %d used by %s, want %d", n.policy, used, key, want)
	}
}

func TestOutages(t *testing.T) {
	t.Parallel()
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
				n.wantRecovery(0)
			}
		})
		t.Run("waiting under deny", func(t *testing.T) { waitOutlastsOutage(t, b, proxy) })
		t.Run("a lost reply", func(t *testing.T) { lostReplyChargesOnce(t, b, s.addr) })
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
		n.wantRecovery(3)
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

// A replyLoser has the reply to one charge dropped. It passes one call at a time, on a
// proxy of its own, so that the fault cannot strike any other call.
type replyLoser struct {
	weir.Store
	proxy        *testenv.Proxy
	chargeMarker string
	turn         sync.Mutex
	isArmed      atomic.Bool
}

func newReplyLoser(t *testing.T, b backend, addr string) *replyLoser {
	proxy := testenv.NewProxy(t, addr)
	return &replyLoser{Store: b.connect(t, proxy.Addr()), proxy: proxy, chargeMarker: b.chargeMarker}
}

func (s *replyLoser) Apply(ctx context.Context, op *weir.Op) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	if op.Kind == weir.OpTake && op.Checks[0].Key == "alice" && s.isArmed.Swap(false) {
		s.proxy.DropReply(s.chargeMarker)
	}
	return s.Store.Apply(ctx, op)
}

func lostReplyChargesOnce(t *testing.T, b backend, addr string) {
	for _, policy := range policies {
		store := newReplyLoser(t, b, addr)
		n := newNode(t, store, policy)
		n.wantSharedAdmission("alice")
		store.isArmed.Store(true)
		_, _ = n.Allow(t.Context(), "alice") // the answer is the policy's, or the store's on a second asking
		if store.proxy.Dropped() != 1 {
			t.Fatalf("%v: no reply was dropped", n.policy)
		}
		n.wantSharedAdmission("alice") // that call alone followed the policy
		awaitCaughtUp(t, n.Limiter)
		n.wantInStore("alice", 3)
		if downs := n.downs.Load(); downs != 0 {
			t.Errorf("%v: one lost reply began %d outages", n.policy, downs)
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
	bubble.Test(t, func(t *testing.T) {
		if d := take(t); !d.Allowed {
			t.Errorf("the slow node got %+v, want it admitted", d)
		}
	})
	if d := take(t); d.Allowed || d.RetryAfter < 59*time.Minute || d.RetryAfter > time.Hour {
		t.Errorf("the other node got %+v, want it refused for an hour", d)
	}
}
