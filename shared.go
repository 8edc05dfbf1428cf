package weir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"
	"weak"

	"github.com/weir/weir/internal/failover"
	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/meter"
)

// sharedHomes gives all limiters on a shared store the same home, for as long as
// any of them lasts.
var sharedHomes = struct {
	sync.Mutex
	byStore map[storeID]weak.Pointer[home]
	made    uint64
}{byStore: map[storeID]weak.Pointer[home]{}}

// A storeID is the same for every copy of a store's value. One that cannot be
// compared, such as a func, is known by its bytes, whose pointers its home keeps valid.
type storeID struct {
	store Store
	kind  reflect.Type
	bytes string
}

func identify(store Store) storeID {
	value := reflect.ValueOf(store)
	if value.Comparable() {
		return storeID{store: store}
	}
	copied := reflect.New(value.Type())
	copied.Elem().Set(value)
	return storeID{kind: value.Type(), bytes: string(unsafe.Slice((*byte)(copied.UnsafePointer()), value.Type().Size()))}
}

func sharedHome(store Store, outageMemory int64) *home {
	id := identify(store)
	sharedHomes.Lock()
	defer sharedHomes.Unlock()
	h := sharedHomes.byStore[id].Value()
	if h == nil {
		sharedHomes.made++
		h = &home{store: adapt(store), order: sharedHomes.made}
		h.link = failover.NewLink(h.store, cmp.Or(outageMemory, DefaultMemory))
		sharedHomes.byStore[id] = weak.Make(h)
		runtime.AddCleanup(h, forgetHome, id)
	}
	if outageMemory != 0 {
		h.link.SetMemory(outageMemory)
	}
	return h
}

func forgetHome(id storeID) {
	sharedHomes.Lock()
	defer sharedHomes.Unlock()
	if sharedHomes.byStore[id].Value() == nil {
		delete(sharedHomes.byStore, id)
	}
}

// An adapter makes a [Store] into what package failover calls.
type adapter struct {
	store       Store
	partitioner Partitioner // the store, if it is one
	locator     Locator     // likewise
	// stepsElsewhere says that the store does not call Op.Step in this process.
	stepsElsewhere atomic.Bool
}

func adapt(store Store) *adapter {
	a := &adapter{store: store}
	a.partitioner, _ = store.(Partitioner)
	a.locator, _ = store.(Locator)
	return a
}

func (a *adapter) Partition(key string) int {
	if a.partitioner == nil {
		return 0
	}
	return a.partitioner.Partition(key)
}

func (a *adapter) ServerKey(key string) string {
	if a.locator == nil {
		return ""
	}
	return a.locator.ServerKey(key)
}

func (a *adapter) Apply(ctx context.Context, kind meter.Kind, checks []failover.Check, isUrgent bool) error {
	// The usual single check takes one allocation.
	call := new(struct {
		op      Op
		check   [1]Check
		attempt attempt
	})
	call.op = Op{Kind: OpKind(kind), Checks: call.check[:0], Urgent: isUrgent}
	for i := range checks {
		c := &checks[i]
		call.op.Checks = append(call.op.Checks, Check{
			Name: c.Limit.StateName, Key: c.Key, Limit: limitOf(c.Quota), Cost: c.Cost, Refund: c.Refund,
			Ban: meter.Duration(c.Ban), Ticket: Ticket(c.Ticket), attempt: &call.attempt,
		})
		call.op.Checks[i].SetPast(c.Past)
	}
	if err := a.store.Apply(ctx, &call.op); err != nil {
		mayHaveRun := a.stepsElsewhere.Load() || errors.Is(err, failover.ErrInDoubt) || call.op.Checks[0].Decision != Decision{}
		neverStepped := call.attempt.giveUp()
		if neverStepped && !mayHaveRun {
			return notApplied{err}
		}
		return err
	}
	if !a.stepsElsewhere.Load() && call.attempt.giveUp() {
		a.stepsElsewhere.Store(true)
	}
	for i := range checks {
		result := &call.op.Checks[i]
		checks[i].Decision, checks[i].Ticket = meter.Decision(result.Decision), meter.Ticket(result.Ticket)
		checks[i].BannedFor = result.BannedFor
	}
	return nil
}

// notApplied is what [failover.NotApplied] returns. It is repeated here for go doc, which
// lists New and AllowAll above the types only while some type of the package embeds error.
type notApplied struct{ error } //nolint:errname // it is read as a phrase

func (e notApplied) Unwrap() []error { return []error{e.error, ErrNotApplied} }

// An attempt settles a race between a store that is about to call [Op.Step] and a
// limiter that is about to give up. If the limiter wins, the operation has had no
// effect and never will, whatever the store's error says.
type attempt struct{ winner atomic.Int32 }

const (
	storeWon = iota + 1
	limiterWon
)

func (a *attempt) begin() bool {
	return a == nil || a.winner.CompareAndSwap(0, storeWon) || a.winner.Load() == storeWon
}

func (a *attempt) giveUp() bool { return a.winner.CompareAndSwap(0, limiterWon) }

func (f *family) joinSharedStore() (err error) {
	if f.clock != nil {
		return errors.New("WithClock cannot be used with a shared store, which has its server's clock")
	}
	settings := failover.Settings{
		StateName: f.limit.stateName(f.name), Policy: failover.Policy(f.policy), Nodes: f.nodes, Timeout: f.timeout, Logger: f.logger,
	}
	if len(f.observers) > 0 {
		settings.Observe = func(e failover.Event) {
			f.emit(Event{Kind: EventKind(e.Kind), Duration: e.Duration, Count: e.Count, Err: e.Err})
		}
	}
	f.home = sharedHome(f.store, f.outageMemory)
	f.shared, err = f.home.link.Join(settings, new(f.limit.quota()))
	if err == nil {
		f.state = f.shared.Name()
	}
	return err
}

// A sharedRoom holds an operation while a link works on it. Its own slices are on its
// caller's stack, and allocating others costs a twentieth of the rate on Redis.
type sharedRoom struct {
	keys   []memory.Key
	checks []failover.Check
}

var sharedRooms = sync.Pool{New: func() any { return new(sharedRoom) }} //nolint:forbidigo // the signature of sync.Pool

func (r *sharedRoom) release() {
	clear(r.keys)
	clear(r.checks)
	r.keys, r.checks = r.keys[:0], r.checks[:0]
	sharedRooms.Put(r)
}

// applyShared carries out an operation on one partition of a shared store.
func (op *operation) applyShared(ctx context.Context, kind meter.Kind) error {
	first := op.charges[0].limiter
	room := sharedRooms.Get().(*sharedRoom)
	defer room.release()
	room.keys = append(room.keys, op.keys...)
	for i, charge := range op.charges {
		room.checks = append(room.checks, failover.Check{
			Step: op.steps[i], Limit: charge.limiter.shared, Key: charge.key, HasOwnLease: charge.limiter.lease != 0,
		})
	}
	err := first.home.link.Apply(ctx, kind, room.keys, room.checks)
	switch {
	case err == nil:
	case errors.Is(err, ErrUnavailable):
		return err
	case errors.Is(err, ErrUnreadableState):
		return op.applyInTurn(ctx, kind, 1) // the other keys still answer to the store
	case errors.Is(err, ErrMisconfigured):
		return fmt.Errorf("weir: limiter %q: %w", first.name, err)
	default:
		return err
	}
	for i := range room.checks {
		op.steps[i].Decision, op.steps[i].Ticket = room.checks[i].Decision, room.checks[i].Ticket
	}
	op.hideLeases()
	return nil
}
