package weir

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"
)

// A link is this process's side of a shared store: whether it is up, what it
// lately refused, and what the process has admitted through it. All limiters on
// the store have the same link, so an outage is met, and logged, once.
type link struct {
	store       Store
	partitioner Partitioner // the store, if it is one
	local       *MemoryStore
	refusals    refusals
	deadlines   deadlines

	// admitting is held to read while an admission is noted locally, and to write
	// when an outage begins, so that no local decision misses an admission.
	admitting   sync.RWMutex
	outage      atomic.Pointer[outage]
	recoveredAt atomic.Int64 // on the steady clock
	hasWorked   atomic.Bool
	checking    atomic.Bool
	warnedAt    atomic.Int64

	longestTimeout atomic.Int64 // of any limiter on the store
	markedUntil    atomic.Int64 // when the last mark ends; see link.mark
}

var links = struct {
	sync.Mutex
	byStore map[Store]weak.Pointer[link]
}{byStore: map[Store]weak.Pointer[link]{}}

func linkTo(store Store) *link {
	if !reflect.ValueOf(store).Comparable() {
		return newLink(store)
	}
	links.Lock()
	defer links.Unlock()
	k := links.byStore[store].Value()
	if k == nil {
		k = newLink(store)
		links.byStore[store] = weak.Make(k)
		runtime.AddCleanup(k, forgetLink, store)
	}
	return k
}

func forgetLink(store Store) {
	links.Lock()
	defer links.Unlock()
	if links.byStore[store].Value() == nil {
		delete(links.byStore, store)
	}
}

func newLink(store Store) *link {
	k := &link{store: store, local: newMemoryStore(DefaultMemory)}
	k.partitioner, _ = store.(Partitioner)
	k.recoveredAt.Store(longAgo)
	return k
}

func (k *link) order() uint64 {
	if k == nil {
		return 0
	}
	return k.local.serial
}

// decide carries out one atomic operation, by the failure policy if it must.
func (k *link) decide(ctx context.Context, kind OpKind, claims []claim) error {
	if kind == OpSettle || kind == OpReset {
		return k.correct(ctx, kind, claims)
	}
	if o := k.outage.Load(); o != nil {
		return k.fallBack(kind, claims, o.err)
	}
	asked := k.refusals.ask(claims)
	if kind == OpTake && k.refusals.recall(asked, claims) {
		return nil
	}
	sent := steadyClock()
	guard, passed := k.guard(ctx, kind, claims)
	if !passed {
		if kind == OpTake {
			k.refusals.remember(asked, claims, sent)
		}
		return nil
	}
	err := k.call(ctx, kind, claims)
	if kind == OpTake && len(guard) > 0 && (err != nil || !allAllowed(claims)) {
		refundLocally(guard)
		guard = nil
	}
	switch {
	case errors.Is(err, ErrUnreadableState) && len(claims) > 1:
		return decideInTurn(ctx, kind, claims, 1) // the other keys still answer to the store
	case errors.Is(err, ErrUnavailable):
		return k.fallBack(kind, claims, err)
	case err != nil:
		return err
	case kind == OpPeek:
	case allAllowed(claims):
		k.refusals.forget(claims)
		k.noteAdmission(claims, guard)
	default:
		k.refusals.remember(asked, claims, sent)
		noteBans(claims)
	}
	tighten(claims, guard)
	return nil
}

// correct settles or resets, both here and in the store.
func (k *link) correct(ctx context.Context, kind OpKind, claims []claim) error {
	defer k.refusals.forget(claims)
	var err error
	if o := k.outage.Load(); o != nil {
		err = o.err
	} else if kind == OpReset {
		if err = k.call(ctx, kind, claims); err == nil && claims[0].limiter.policy == FailLocal {
			err = k.call(ctx, OpTake, resetNotice(&claims[0]))
		}
	} else {
		err = k.settle(context.WithoutCancel(ctx), claims)
	}
	k.correctLocally(kind, claims, err != nil)
	if kind == OpSettle && errors.Is(err, ErrUnavailable) && !anyDenies(claims) {
		return nil
	}
	return err
}

func (k *link) settle(ctx context.Context, claims []claim) error {
	err := k.call(ctx, OpSettle, claims)
	if errors.Is(err, ErrUnreadableState) && len(claims) > 1 {
		err = nil
		for i := range claims {
			err = errors.Join(err, k.call(ctx, OpSettle, claims[i:i+1]))
		}
	}
	return err
}

// call asks the store. Its error wraps ErrUnavailable if the failure policy applies.
func (k *link) call(ctx context.Context, kind OpKind, claims []claim) error {
	f := claims[0].limiter.family
	timeout := f.timeout
	op := newOp(kind, len(claims))
	for i := range claims {
		c := &claims[i]
		op.Checks = append(op.Checks, Check{
			Name: c.limiter.stateName, Key: c.key, Limit: c.limiter.Limit(),
			Cost: c.cost, Refund: c.refund, Ban: toDuration(c.ban), Ticket: c.ticket,
		})
		timeout = min(timeout, c.limiter.timeout)
	}
	start := steadyClock()
	bounded, cancel := k.deadlines.bound(ctx, start, timeout)
	err := k.store.Apply(bounded, op)
	cancel()
	if f.observer != nil {
		f.emit(Event{Kind: EventStoreCall, Duration: toDuration(steadyClock() - start), Err: err})
	}
	if err != nil {
		return k.failed(ctx, f, claims[0].key, timeout, err)
	}
	if !k.hasWorked.Load() {
		k.hasWorked.Store(true)
	}
	for i := range claims {
		claims[i].decision, claims[i].ticket = op.Checks[i].Decision, op.Checks[i].Ticket
	}
	return nil
}

// newOp takes one allocation for the usual single check.
func newOp(kind OpKind, checks int) *Op {
	if checks > 1 {
		return &Op{Kind: kind, Checks: make([]Check, 0, checks)}
	}
	single := new(struct {
		op    Op
		check [1]Check
	})
	single.op = Op{Kind: kind, Checks: single.check[:0]}
	return &single.op
}

// failed decides whose fault an error is. Nothing that a client controls may
// count as an outage, or it could switch the shared limit off.
func (k *link) failed(ctx context.Context, f *family, key string, timeout time.Duration, err error) error {
	deadline, hasDeadline := ctx.Deadline()
	switch {
	case ctx.Err() != nil:
		k.suspect(f, key)
		return ctx.Err()
	case hasDeadline && !time.Now().Before(deadline):
		// A socket's deadline can pass a moment before the context says so.
		k.suspect(f, key)
		return context.DeadlineExceeded
	case errors.Is(err, ErrMisconfigured) && !k.hasWorked.Load():
		return fmt.Errorf("weir: limiter %q: %w", f.name, err)
	case errors.Is(err, ErrUnreadableState):
		k.warnUnreadable(f, err)
		return unavailable(err)
	case errors.Is(err, context.DeadlineExceeded) && timeout < k.patience():
		// One hasty limiter must not take the store away from the others.
		k.suspect(f, key)
		return unavailable(err)
	}
	return k.goDown(f, key, err)
}

func unavailable(cause error) error {
	if errors.Is(cause, context.DeadlineExceeded) {
		// Callers would take a wrapped one for their own deadline.
		cause = errors.New("it did not answer in time")
	}
	return fmt.Errorf("weir: %w: %w", ErrUnavailable, cause)
}
