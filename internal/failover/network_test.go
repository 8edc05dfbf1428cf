package failover_test

import (
	"context"
	"errors"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

// A fault is what the network does to a node's calls.
type fault int

const (
	healthy      fault = iota
	refusing           // they fail at once
	silent             // they wait, and go on if the fault ends in time
	losesReplies       // they are carried out, and then fail
	losesWrites        // they are decided, but not saved, and then fail
)

var errNetwork = errors.New("connection reset")

// A database is a store written from the documentation, in one process's memory.
type database struct {
	mu     sync.Mutex
	states map[[2]string][]byte
	seed   uint64
	calls  int
	ahead  time.Duration // of the nodes' clocks
}

func newDatabase(seed uint64) *database {
	return &database{states: map[[2]string][]byte{}, seed: seed}
}

func (db *database) flush() {
	db.mu.Lock()
	defer db.mu.Unlock()
	clear(db.states)
}

func (db *database) setClockAhead(ahead time.Duration) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.ahead = ahead
}

func (db *database) snapshot() map[[2]string][]byte {
	db.mu.Lock()
	defer db.mu.Unlock()
	return maps.Clone(db.states)
}

func (db *database) goBackTo(snapshot map[[2]string][]byte) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.states = snapshot
}

// A wire is one node's way to the database.
type wire struct {
	*database
	number int
	lag    atomic.Int64 // how much longer than a millisecond a message may take
	// refundsInDoubt counts noted ones that were decided, and never answered.
	refundsInDoubt atomic.Int64

	// The database's lock guards these.
	fault   fault
	changed chan struct{}     // closed when the fault changes; or nil
	instant time.Time         // of the latest call
	alike   map[uint64]uint64 // how many calls of each sort were made in it
}

func (w *wire) set(f fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fault = f
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

// silence returns nil unless the wire is silent, and then what to wait on.
func (w *wire) silence() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fault != silent {
		return nil
	}
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	return w.changed
}

// A trace, in a call's context, learns what the database really did with the call.
type trace struct {
	isAnswered bool
	isSaved    bool // the call changed the database
	isStepped  bool // so the node cannot know that it had no effect
}

type traceKey struct{}

func traced(ctx context.Context) (context.Context, *trace) {
	t := new(trace)
	return context.WithValue(ctx, traceKey{}, t), t
}

// luckOf returns a call's own random numbers. Drawing from one source would let the order
// in which goroutines happen to run change a seed's schedule.
func (w *wire) luckOf(op *weir.Op) *rand.Rand {
	call := fnv.New64a()
	call.Write([]byte{byte(w.number), byte(op.Kind), byte(len(op.Checks))})
	if op.Urgent {
		call.Write([]byte(op.Checks[0].Name[:len("weir(abc")])) // the rest can be random
	}
	sort, now := call.Sum64(), time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !now.Equal(w.instant) {
		w.instant, w.alike = now, map[uint64]uint64{}
	}
	w.alike[sort]++
	return rand.New(rand.NewPCG(w.seed^sort*w.alike[sort], uint64(now.UnixNano())))
}

// travel takes up to a millisecond and any lag, or until a silence ends. Its times are
// to the nanosecond, so that no two calls go on at the same instant.
func (w *wire) travel(ctx context.Context, luck *rand.Rand) error {
	delay := 100*time.Microsecond + upTo(luck, 900*time.Microsecond+time.Duration(w.lag.Load()))
	if w.awaitSpeech(ctx) {
		delay += upTo(luck, 50*time.Millisecond)
	}
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		time.Sleep(upTo(luck, 100*time.Microsecond)) // many calls share a deadline
		return ctx.Err()
	}
}

func (w *wire) awaitSpeech(ctx context.Context) (wasSilent bool) {
	for changed := w.silence(); changed != nil && ctx.Err() == nil; changed = w.silence() {
		wasSilent = true
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return wasSilent
}

func upTo(rng *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(rng.Int64N(int64(most)))
}

func (w *wire) Apply(ctx context.Context, op *weir.Op) error {
	t, isTraced := ctx.Value(traceKey{}).(*trace)
	if !isTraced || strings.HasPrefix(op.Checks[0].Name, "weir(") {
		t = new(trace)
	}
	err := w.roundTrip(ctx, op, t)
	t.isAnswered = err == nil
	if !isTraced && op.Kind == weir.OpSettle && !op.Urgent && t.isStepped && !t.isAnswered {
		w.refundsInDoubt.Add(int64(len(op.Checks)))
	}
	return err
}

func (w *wire) roundTrip(ctx context.Context, op *weir.Op, t *trace) error {
	luck := w.luckOf(op)
	if err := w.travel(ctx, luck); err != nil {
		return err
	}
	if err := w.carryOut(op, t); err != nil {
		return err
	}
	return w.travel(ctx, luck)
}

func (w *wire) carryOut(op *weir.Op, t *trace) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls++
	if w.fault == refusing {
		return errNetwork
	}
	var states [][]byte
	for _, c := range op.Checks {
		states = append(states, w.states[[2]string{c.Name, c.Key}])
	}
	writes, err := op.Step(states, time.Now().Add(w.ahead))
	if err != nil {
		return err
	}
	t.isStepped = true
	isCharge := op.Kind != weir.OpTake || op.Checks[0].Decision.Allowed
	if w.fault == losesWrites {
		return errNetwork
	}
	for _, write := range writes {
		w.states[[2]string{op.Checks[write.Check].Name, op.Checks[write.Check].Key}] = write.State
	}
	t.isSaved = isCharge && len(writes) > 0
	if w.fault == losesReplies {
		return errNetwork
	}
	return nil
}
