package weir

import (
	"context"
	"errors"
	"fmt"
)

// A Limiter holds every key to one [Limit]. It is safe for concurrent use, and
// needs no closing. Any bytes are a valid key.
//
// A refusal is not an error. An error always comes with Allowed false.
type Limiter struct {
	*family
	quota quota
	err   error // what is wrong with the count of a view
}

// A family is what a limiter has in common with its views.
type family struct {
	memory   *MemoryStore // the store or, beside a shared one, what this process admitted
	link     *link        // nil without a shared store
	nameHash uint64
	config
	name, stateName string
	limit           Limit
	lines           waitingLines
}

const maxNameBytes = 200

// New returns a limiter. Limiters on one store share a key's state if they have
// the same name, algorithm and window, and otherwise never.
func New(name string, limit Limit, options ...Option) (*Limiter, error) {
	f := &family{name: name, limit: limit, config: config{nodes: 1, timeout: defaultTimeout}}
	for _, option := range options {
		if option != nil {
			option(&f.config)
		}
	}
	if err := f.open(); err != nil {
		return nil, fmt.Errorf("weir: limiter %.*q: %w", maxNameBytes, name, err)
	}
	return &Limiter{family: f, quota: f.limit.quota()}, nil
}

func (f *family) open() error {
	if f.name == "" || len(f.name) > maxNameBytes {
		return fmt.Errorf("give it a name of 1 to %d bytes", maxNameBytes)
	}
	if err := errors.Join(f.limit.Validate(), f.validate()); err != nil {
		return err
	}
	f.limit = f.limit.normalized()
	f.stateName = f.limit.stateName(f.name)
	f.nameHash = hashName(f.stateName)

	switch store := f.store.(type) {
	case nil:
		f.memory = newMemoryStore(DefaultMemory)
	case *MemoryStore:
		if f.memory = store; store.shards == nil {
			return errors.New("make a MemoryStore with NewMemoryStore")
		}
	default:
		if f.clock != nil {
			return errors.New("WithClock cannot be used with a shared store, which has its server's clock")
		}
		if least := min(f.limit.Count, f.limit.Capacity()); f.policy == FailLocal && least > 0 && least < int64(f.nodes) {
			return fmt.Errorf("a limit of %d cannot be divided among %d nodes: "+
				"leave the node count out, or use another failure policy", least, f.nodes)
		}
		f.link = linkTo(store)
		f.memory = f.link.local
		raise(&f.link.longestTimeout, int64(f.timeout))
	}
	return f.memory.useClock(f.clock != nil)
}

// Name returns the name that the limiter was made with.
func (l *Limiter) Name() string { return l.name }

// Limit returns the limit that the limiter applies.
func (l *Limiter) Limit() Limit {
	limit := l.limit
	limit.Count = l.quota.count
	return limit
}

// WithCount returns a view of the limiter with another count, on the same
// state: a key that moves to a larger plan keeps what it has used. It is cheap
// enough to call for each request. If count is out of range, the view's methods say so.
func (l *Limiter) WithCount(count int64) *Limiter {
	limit := l.limit
	limit.Count = count
	view := &Limiter{family: l.family, quota: l.quota}
	view.quota.count, view.quota.capacity = count, limit.Capacity()
	if count < 0 || count > MaxCount {
		view.err = limit.Validate()
	}
	return view
}

// Allow charges key one request, if it fits.
func (l *Limiter) Allow(ctx context.Context, key string) (d Decision, err error) {
	err = l.allow(ctx, key, 1, &d)
	return
}

// AllowN charges key a cost of n, if all of it fits.
func (l *Limiter) AllowN(ctx context.Context, key string, n int64) (d Decision, err error) {
	err = l.allow(ctx, key, n, &d)
	return
}

func (l *Limiter) allow(ctx context.Context, key string, n int64, d *Decision) error {
	if l.link != nil || l.err != nil || n <= 0 || ctx.Err() != nil {
		return l.do(ctx, OpTake, key, n, d)
	}
	hash := hashKey(l.nameHash, key)
	var now int64
	if l.clock == nil && !l.quota.algorithm.isAligned() {
		now = steadyClock() // as l.now would, but without two calls
	} else {
		now = l.now()
	}
	if !l.memory.take(hash, &l.quota, now, n, l.ban > 0, d) {
		return l.do(ctx, OpTake, key, n, d)
	}
	if l.observer != nil {
		l.emit(Event{Kind: EventDecision, Key: key, Decision: *d})
	}
	return nil
}

// Peek reports what key has used and has left, and whether one more request
// would be admitted. It charges nothing.
func (l *Limiter) Peek(ctx context.Context, key string) (d Decision, err error) {
	if l.link != nil || l.err != nil || ctx.Err() != nil {
		err = l.do(ctx, OpPeek, key, 1, &d)
		return d, err
	}
	p := step{quota: &l.quota, clock: l.now(), cost: 1}
	l.memory.tryOne(OpPeek, hashKey(l.nameHash, key), &p)
	return p.decision, nil
}

// Reset forgets what key has used, and lifts its ban.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	defer l.lines.wake(key)
	return l.do(ctx, OpReset, key, 0, new(Decision))
}

// do is the general way to carry out an operation on one key.
func (l *Limiter) do(ctx context.Context, kind OpKind, key string, n int64, d *Decision) error {
	claims, err := run(ctx, kind, make([]claim, 0, 1), []Charge{l.Charge(key, n)})
	if err == nil {
		*d = claims[0].decision
	}
	return err
}

func (l *Limiter) now() int64 {
	if l.clock == nil {
		return systemClock(&l.quota)
	}
	now := l.clock().UnixMicro()
	l.memory.see(now)
	return now
}

func validateCost(n int64) error {
	if n < 0 {
		return fmt.Errorf("cost %d is negative: use 0 or more", n)
	}
	return nil
}
