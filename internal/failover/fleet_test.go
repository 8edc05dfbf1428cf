package failover_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testenv/bubble"
)

const key = "alice"

// A fleet is nodes with one limit, on one database.
type fleet struct {
	*testing.T
	db      *database
	limit   weir.Limit
	options []weir.Option
	nodes   []member
	log     lockedBuffer
}

type member struct {
	*testing.T
	*weir.Limiter
	wire *wire
}

// withFleet runs test once n nodes have counted each other.
func withFleet(t *testing.T, n int, limit weir.Limit, test func(*testing.T, *fleet), options ...weir.Option) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		f := &fleet{T: t, db: newDatabase(1), limit: limit, options: options}
		for range n {
			f.join()
		}
		f.greet()
		defer f.recover() // no probe may be left waiting when the bubble ends
		test(t, f)
	})
}

func (f *fleet) join() {
	w := &wire{database: f.db, number: len(f.nodes)}
	options := append([]weir.Option{weir.WithStore(w), weir.WithLogger(slog.New(slog.NewTextHandler(&f.log, nil)))}, f.options...)
	f.nodes = append(f.nodes, member{f.T, mustNew(f.T, "api", f.limit, options...), w})
}

type interceptor func(context.Context, *wire, *weir.Op) error

// intercept puts a store of the test's own between each node and its wire.
func (f *fleet) intercept(apply interceptor) {
	for i := range f.nodes {
		n := &f.nodes[i]
		store := storeFunc(func(ctx context.Context, op *weir.Op) error { return apply(ctx, n.wire, op) })
		n.Limiter = mustNew(f.T, "api", f.limit, quiet, weir.WithStore(store), weir.WithNodes(len(f.nodes)))
	}
	f.greet()
}

func (f *fleet) greet() {
	for range 3 {
		for _, n := range f.nodes {
			_, _ = n.Peek(f.Context(), "hello")
		}
		time.Sleep(time.Second)
	}
}

// fail sets a fault on the given nodes, or on all, and waits for them to go down.
func (f *fleet) fail(fault fault, nodes ...member) {
	if len(nodes) == 0 {
		nodes = f.nodes
	}
	var noticed sync.WaitGroup
	for _, n := range nodes {
		n.wire.set(fault)
		noticed.Go(func() { _, _ = n.Peek(f.Context(), "hello") })
	}
	noticed.Wait()
	if fault == silent {
		time.Sleep(time.Second)
	}
	time.Sleep(10 * time.Millisecond)
}

func (f *fleet) setAll(fault fault) {
	for _, n := range f.nodes {
		n.wire.set(fault)
	}
}

func (f *fleet) heal() { f.setAll(healthy) }

func (f *fleet) recover() {
	f.heal()
	time.Sleep(recovery)
}

// spread sends n requests round the nodes, and returns how many were admitted.
func (f *fleet) spread(n int) (admitted int) {
	for i := range n {
		admitted += f.nodes[i%len(f.nodes)].send(1)
	}
	return admitted
}

// stored asks the database, past anything that the nodes remember.
func (f *fleet) stored(key string) weir.Decision {
	f.Helper()
	op := weir.Op{Kind: weir.OpPeek, Checks: []weir.Check{{Key: key, Limit: f.limit, Cost: 1}}}
	f.db.mu.Lock()
	defer f.db.mu.Unlock()
	_, err := op.Step([][]byte{f.db.states[[2]string{f.db.nameOf("api:"), key}]}, time.Now())
	must(f.T, err)
	return op.Checks[0].Decision
}

// nameOf returns the state name that begins with prefix.
func (db *database) nameOf(prefix string) string {
	for id := range db.states {
		if strings.HasPrefix(id[0], prefix) {
			return id[0]
		}
	}
	return ""
}

func (db *database) callCount() int {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.calls
}

func (m member) send(n int) (admitted int) {
	m.Helper()
	for range n {
		if m.ask(key).Allowed {
			admitted++
		}
	}
	return admitted
}

func (m member) ask(key string) weir.Decision {
	m.Helper()
	d, err := m.Allow(m.Context(), key)
	must(m.T, err)
	return d
}

func (m member) admits(cost int64) bool {
	d, err := m.AllowN(m.Context(), key, cost)
	return err == nil && d.Allowed
}

func (m member) reserve(cost int64) *weir.Reservation {
	m.Helper()
	r, err := m.Reserve(m.Context(), key, cost)
	must(m.T, err)
	expect(m.T, "reserved", r.Allowed, true)
	return r
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func mustNew(t *testing.T, name string, limit weir.Limit, options ...weir.Option) *weir.Limiter {
	t.Helper()
	lim, err := weir.New(name, limit, options...)
	if err != nil {
		t.Fatal(err)
	}
	return lim
}

var monthly = weir.Limit{Count: 100, Calendar: weir.CalendarMonth}

func eachAlgorithm(t *testing.T, count int64, test func(*testing.T, weir.Limit)) {
	for _, a := range weir.Algorithms() {
		t.Run(a.String(), func(t *testing.T) { test(t, weir.Limit{Count: count, Window: 300 * 24 * time.Hour, Algorithm: a}) })
	}
}
