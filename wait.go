package weir

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// ErrNever is wrapped by the error of waiting for a cost that can never fit.
var ErrNever = errors.New("the cost can never fit")

// sharedRecheck bounds a waiter's sleep on a shared store, where another process
// may refund or reset, or an outage may end, without this one being told.
const sharedRecheck = time.Second

// Wait is [Limiter.WaitN] for a cost of 1.
func (l *Limiter) Wait(ctx context.Context, key string) error { return l.WaitN(ctx, key, 1) }

// WaitN blocks until a cost of n has been charged to key and its turn has come.
// Waiters on one key in one process go first come, first served.
//
// It fails at once if the cost can never fit, with [ErrNever], or if it will not
// fit before the context's deadline, with [context.DeadlineExceeded].
func (l *Limiter) WaitN(ctx context.Context, key string, n int64) error {
	// With room, nobody ahead and no turn to wait for, there is nothing to reserve.
	if l.link == nil && l.ban == 0 && l.observer == nil && l.quota.algorithm != LeakyBucket && l.lines.find(key) == nil {
		if d, err := l.AllowN(ctx, key, n); d.Allowed || err != nil {
			return err
		}
	}
	_, err := WaitAll(ctx, l.Charge(key, n))
	return err
}

// WaitAll is [ReserveAll] that blocks like [Limiter.WaitN]. Waiters line up by
// their first charge.
func WaitAll(ctx context.Context, charges ...Charge) (*Reservation, error) {
	r, err := newReservation(charges)
	if err != nil {
		return r, err
	}
	for i := range r.claims {
		c := &r.claims[i]
		if c.ban = 0; !c.quota.canEverHold(c.cost) {
			r.Never = true
			return r, fmt.Errorf("weir: limiter %q: %w: the limit is %d", c.limiter.name, ErrNever, c.quota.capacity)
		}
	}
	err = r.waitForRoom(ctx)
	report(r.claims, err)
	if err == nil && r.Delay > 0 {
		if err = checkDeadline(ctx, r.Delay); err == nil {
			err = sleep(ctx, r.Delay, nil)
		}
		if err != nil {
			r.Allowed, err = false, errors.Join(err, r.Cancel(ctx))
		}
	}
	return r, err
}

func (r *Reservation) waitForRoom(ctx context.Context) error {
	first := r.charges[0]
	lines := &first.limiter.lines
	if lines.find(first.key) == nil {
		if err := r.take(ctx); r.Allowed || err != nil && !errors.Is(err, ErrUnavailable) {
			return err
		}
	}
	line := lines.join(first.key)
	defer lines.leave(first.key, line)
	select {
	case line.head <- struct{}{}:
		defer func() { <-line.head }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		pause := probeInterval
		switch err := r.take(ctx); {
		case errors.Is(err, ErrUnavailable):
		case err != nil || r.Allowed:
			return err
		case r.Degraded:
			pause = min(r.RetryAfter, degradedRetry)
		default:
			if err := checkDeadline(ctx, r.RetryAfter); err != nil {
				return err
			}
			if pause = r.RetryAfter; r.Limiter.link != nil {
				pause = min(pause, sharedRecheck)
			}
		}
		if err := sleep(ctx, pause, line.woken); err != nil {
			return err
		}
	}
}

func checkDeadline(ctx context.Context, wait time.Duration) error {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < wait {
		return fmt.Errorf("weir: a wait of %v would pass the deadline: %w", wait, context.DeadlineExceeded)
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration, woken <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-woken:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// waitingLines has a line for each key that someone waits on. Only the head of
// a line asks the store, so waiters neither stampede nor starve.
type waitingLines struct {
	waiters atomic.Int64 // lets callers skip the lock when nobody waits
	mu      sync.Mutex
	byKey   map[string]*line
}

type line struct {
	head    chan struct{} // full while someone is at the head
	woken   chan struct{} // tells the head that quota was given back
	waiters int
}

func (w *waitingLines) find(key string) *line {
	if w.waiters.Load() == 0 {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byKey[key]
}

func (w *waitingLines) join(key string) *line {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiters.Add(1) == 1 {
		w.byKey = map[string]*line{}
	}
	l := w.byKey[key]
	if l == nil {
		l = &line{head: make(chan struct{}, 1), woken: make(chan struct{}, 1)}
		w.byKey[key] = l
	}
	l.waiters++
	return l
}

func (w *waitingLines) leave(key string, l *line) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.waiters--; l.waiters == 0 {
		delete(w.byKey, key)
	}
	if w.waiters.Add(-1) == 0 {
		w.byKey = nil
	}
}

func (w *waitingLines) wake(key string) {
	if l := w.find(key); l != nil {
		select {
		case l.woken <- struct{}{}:
		default:
		}
	}
}
