package weir

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

// WaitAll is [ReserveAll] that blocks like [Limiter.WaitN]. A waiter stands in
// line for whichever of its charges lacks room.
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
		if err = sleep(ctx, r.Delay, nil); err != nil {
			r.Allowed, err = false, errors.Join(err, r.Cancel(ctx))
		}
	}
	return r, err
}

func (r *Reservation) waitForRoom(ctx context.Context) (err error) {
	_, hasDeadline := ctx.Deadline()
	next := slices.IndexFunc(r.charges, func(c Charge) bool {
		// Only the last turn can be given back, so those that may not use theirs go one by one.
		return c.limiter.lines.find(c.key) != nil || hasDeadline && c.limiter.quota.algorithm == LeakyBucket
	})
	if next < 0 {
		_, err = r.try(ctx)
		next = r.Index
	}
	for err == nil && !r.Allowed {
		err = r.waitInLine(ctx, next)
		next = r.Index
	}
	return err
}

// waitInLine returns once the reservation is admitted, or once another charge
// than the one at index is what holds it up.
func (r *Reservation) waitInLine(ctx context.Context, index int) error {
	lines, key := &r.charges[index].limiter.lines, r.charges[index].key
	line := lines.join(key)
	defer lines.leave(key, line)
	if err := checkDeadline(ctx, toDuration(line.movesAt.Load()-steadyClock())); err != nil {
		return err
	}
	select {
	case line.head <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() {
		line.movesAt.Store(0)
		<-line.head
	}()
	for {
		pause, err := r.try(ctx)
		if err != nil || r.Allowed || len(r.Each) > 0 && r.Each[index].Allowed {
			return err
		}
		if !r.Degraded {
			line.movesAt.Store(steadyClock() + toMicros(r.RetryAfter))
		}
		if err := sleep(ctx, pause, line.woken); err != nil {
			return err
		}
	}
}

// try asks once. Unless it is admitted or hopeless, it says when to ask again.
func (r *Reservation) try(ctx context.Context) (pause time.Duration, err error) {
	r.Verdict = Verdict{Each: r.Each[:0]}
	switch err := r.take(ctx); {
	case errors.Is(err, ErrUnavailable):
		return probeInterval, nil
	case err != nil:
		return 0, err
	case r.Allowed:
		if err := checkDeadline(ctx, r.Delay); err != nil {
			r.Allowed = false
			return 0, errors.Join(err, r.Cancel(ctx))
		}
		return 0, nil
	case r.Degraded:
		return min(r.RetryAfter, degradedRetry), nil
	case r.Limiter.link != nil:
		return min(r.RetryAfter, sharedRecheck), checkDeadline(ctx, r.RetryAfter)
	}
	return r.RetryAfter, checkDeadline(ctx, r.RetryAfter)
}

func checkDeadline(ctx context.Context, wait time.Duration) error {
	if deadline, ok := ctx.Deadline(); ok && wait > 0 && time.Until(deadline) < wait {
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
