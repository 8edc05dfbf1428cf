package weir

import (
	"context"
	"errors"
	"math"
	"time"
	"weak"
)

const (
	probeInterval   = 200 * time.Millisecond
	warningInterval = 60_000_000 // microseconds
)

// An outage lasts from a failed call until a probe succeeds. No caller waits
// for the store in that time.
type outage struct {
	err   error // wraps ErrUnavailable
	since time.Time

	key           string  // of the call that failed
	witness       *family // the limiter that met it
	misconfigured bool    // and that has been logged
}

// probe tries a write, since a store that is read-only or out of memory still
// answers reads. It uses the key that failed, to reach the same partition.
func (k *link) probe(key string) error {
	ctx, cancel := context.WithTimeout(context.Background(), k.patience())
	defer cancel()
	limit := Limit{Count: MaxCount, Window: time.Second, Algorithm: FixedWindow}
	return k.store.Apply(ctx, &Op{Checks: []Check{{Name: "probe", Key: key, Limit: limit, Cost: 1}}})
}

// patience is how long the store may take before it is down for every limiter.
func (k *link) patience() time.Duration { return time.Duration(k.longestTimeout.Load()) }

// suspect checks on a store that a caller gave up on. Otherwise callers with
// deadlines shorter than the timeout would never discover a frozen one.
func (k *link) suspect(f *family, key string) {
	if !k.checking.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer k.checking.Store(false)
		if err := k.probe(key); err != nil {
			_ = k.failed(context.Background(), f, key, math.MaxInt64, err) // nobody is waiting for it
		}
	}()
}

// goDown begins an outage, unless one has begun, and returns the error for callers.
func (k *link) goDown(f *family, key string, cause error) error {
	o := &outage{err: unavailable(cause), since: time.Now(), key: key, witness: f, misconfigured: errors.Is(cause, ErrMisconfigured)}
	k.admitting.Lock()
	began := k.outage.CompareAndSwap(nil, o)
	k.admitting.Unlock()
	if began {
		f.log().Warn("rate limit store is down; failure policies apply", "error", cause)
		f.emit(Event{Kind: EventStoreDown, Err: o.err})
		probeUntilUp(weak.Make(k))
	}
	return o.err
}

// probeUntilUp holds the link weakly, so it stops when the limiters are dropped.
func probeUntilUp(ref weak.Pointer[link]) {
	time.AfterFunc(probeInterval, func() {
		k := ref.Value()
		if k == nil {
			return
		}
		o := k.outage.Load()
		if err := k.probe(o.key); err != nil {
			if errors.Is(err, ErrMisconfigured) && !o.misconfigured {
				o.misconfigured = true
				o.witness.log().Error("rate limit store answers but cannot be used; failure policies still apply", "error", err)
			}
			probeUntilUp(ref)
			return
		}
		k.hasWorked.Store(true)
		k.recoveredAt.Store(steadyClock())
		k.outage.Store(nil)
		lasted := time.Since(o.since)
		o.witness.log().Info("rate limit store is back; shared counting resumes", "after", lasted.Round(time.Millisecond))
		o.witness.emit(Event{Kind: EventStoreUp, Duration: lasted})
	})
}

func (k *link) warnUnreadable(f *family, err error) {
	now, last := steadyClock(), k.warnedAt.Load()
	if now-last >= warningInterval && k.warnedAt.CompareAndSwap(last, now) {
		f.log().Warn("a key falls to the failure policy until it expires or is reset", "limiter", f.name, "error", err)
	}
}
