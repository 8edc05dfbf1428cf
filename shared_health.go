package weir

import (
	"context"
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
	probe probe
}

// A probe is a write, since a store that is read-only or out of memory still
// answers reads. It uses the key that failed, to reach the same partition.
type probe struct {
	config
	limiter, key string
}

func newProbe(f *family, key string) probe { return probe{f.config, f.name, key} }

func (p *probe) run() error {
	ctx, cancel := context.WithTimeout(context.Background(), p.timeout)
	defer cancel()
	limit := Limit{Count: MaxCount, Window: time.Second, Algorithm: FixedWindow}
	return p.store.Apply(ctx, &Op{Checks: []Check{{Name: "probe", Key: p.key, Limit: limit, Cost: 1}}})
}

// suspect checks on a store that a caller gave up on. Otherwise callers with
// deadlines shorter than the timeout would never discover a frozen one.
func (k *link) suspect(f *family, key string) {
	if !k.checking.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer k.checking.Store(false)
		p := newProbe(f, key)
		if err := p.run(); err != nil {
			_ = k.failed(context.Background(), f, key, err) // nobody is waiting for it
		}
	}()
}

// goDown begins an outage, unless one has begun, and returns the error for callers.
func (k *link) goDown(f *family, key string, cause error) error {
	o := &outage{err: unavailable(cause), since: time.Now(), probe: newProbe(f, key)}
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
		if o.probe.run() != nil {
			probeUntilUp(ref)
			return
		}
		k.hasWorked.Store(true)
		k.recoveredAt.Store(steadyClock())
		k.outage.Store(nil)
		lasted := time.Since(o.since)
		o.probe.log().Info("rate limit store is back; shared counting resumes", "after", lasted.Round(time.Millisecond))
		if o.probe.observer != nil {
			o.probe.observer(Event{Kind: EventStoreUp, Limiter: o.probe.limiter, Duration: lasted})
		}
	})
}

// isRecovering reports whether the store may be missing admissions that still
// count against the claim.
func (k *link) isRecovering(c claim) bool {
	recovered := k.recoveredAt.Load()
	if recovered == longAgo {
		return false
	}
	// The longest that a full quota, used at the moment of recovery, can count.
	full := unusedState()
	full.charge(c.quota, recovered, max(c.quota.capacity, 1))
	return steadyClock() < max(full.expires, recovered+c.quota.window)
}

func (k *link) warnUnreadable(f *family, err error) {
	now, last := steadyClock(), k.warnedAt.Load()
	if now-last >= warningInterval && k.warnedAt.CompareAndSwap(last, now) {
		f.log().Warn("a key falls to the failure policy until it expires or is reset", "limiter", f.name, "error", err)
	}
}
