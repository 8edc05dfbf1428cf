package weir

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"math"
	"math/bits"
	"runtime"
	"slices"
	"sync/atomic"
)

// Bounds on the size of a [MemoryStore], in bytes.
const (
	DefaultMemory = 256 << 20
	MinMemory     = 64 << 10
)

// A MemoryStore keeps state in this process. It gives up exactness only when it
// is full: it then forgets the keys that have used the least of their limit, and
// never one that is used up, being refused or banned. If no key can go, it
// refuses the newcomer as [Decision.Degraded].
//
// It grows as keys arrive, shrinks as they expire, and needs no closing. It
// keeps a randomly seeded 64-bit hash of each key instead of the key, so among
// a million live keys the odds that any two share a count are 1 in 37 million.
type MemoryStore struct {
	shards []shard
	budget int64
	serial uint64 // orders the locks of different stores

	clockKind atomic.Int32
	seen      atomic.Int64 // the latest reading of an injected clock
	sweepDue  atomic.Int64 // the expiry that the next sweep is set for
	jammedAt  atomic.Int64 // when eviction last found nothing to evict
	bytes     atomic.Int64
	evictions atomic.Int64
}

var (
	serials           atomic.Uint64
	nameSeed, keySeed = maphash.MakeSeed(), maphash.MakeSeed()
)

// NewMemoryStore returns a store that holds at most maxBytes. Use it to set the
// bound, or to put several limiters under one; otherwise each limiter has a store
// of its own, of [DefaultMemory].
func NewMemoryStore(maxBytes int64) (*MemoryStore, error) {
	if maxBytes < MinMemory {
		return nil, fmt.Errorf("weir: a memory store of %d bytes is too small: use at least %d", maxBytes, MinMemory)
	}
	return newMemoryStore(maxBytes), nil
}

func newMemoryStore(budget int64) *MemoryStore {
	// Enough shards that cores seldom meet, but each large enough, when the store
	// is full, to be a fair sample of the keys.
	shards := max(min(16*int64(runtime.GOMAXPROCS(0)), maxShards, budget/MinMemory), 1)
	m := &MemoryStore{shards: make([]shard, 1<<(bits.Len64(uint64(shards))-1)), budget: budget, serial: serials.Add(1)}
	m.sweepDue.Store(math.MaxInt64)
	m.jammedAt.Store(longAgo)
	return m
}

func hashName(name string) uint64 { return maphash.String(nameSeed, name) }

// hashKey never returns 0, which marks a free slot.
func hashKey(nameHash uint64, key string) uint64 {
	return max(nameHash^maphash.String(keySeed, key), 1)
}

func (m *MemoryStore) shardIndex(hash uint64) uint64 { return hash & uint64(len(m.shards)-1) }

// take is the short way to decide on one key. It declines, having changed
// nothing, when the decision would start a ban or need an eviction.
func (m *MemoryStore) take(hash uint64, q *quota, clock, cost int64, bans bool, d *Decision) (done bool) {
	sh := &m.shards[m.shardIndex(hash)]
	sh.mu.Lock()
	at := sh.find(hash)
	r := at.spilled()
	if r == nil {
		r = new(record)
		at.unpack(r)
	}
	used := r.used(q, clock)
	if r.fits(q, clock, used, cost) {
		if done = m.hasRoom(at, r, q); done {
			before := r.bytes()
			r.admit(q, clock, used, cost, d)
			if r.rank = rankOf(used+cost, q); !r.isSpilled || r.bytes() != before {
				m.save(sh, at, hash, r, before)
			}
		}
	} else if done = !bans || r.banned(clock); done {
		r.refuse(q, clock, used, cost, d)
		if !d.Never && r.rank != pinned {
			r.rank = pinned
			m.save(sh, at, hash, r, r.bytes())
		}
	}
	sh.mu.Unlock()
	return done
}

// Apply implements [Store]. It never waits, so it ignores the context.
func (m *MemoryStore) Apply(_ context.Context, op *Op) error {
	claims := make([]claim, len(op.Checks))
	for i := range claims {
		c, check := &claims[i], &op.Checks[i]
		var err error
		if c.step, err = check.step(); err != nil {
			return err
		}
		c.memory, c.hash, c.clock = m, hashKey(hashName(check.Name), check.Key), systemClock(c.quota)
	}
	applyInMemory(op.Kind, claims)
	for i := range claims {
		op.Checks[i].Decision, op.Checks[i].Ticket = claims[i].decision, claims[i].ticket
	}
	return nil
}

// applyInMemory carries out one operation atomically, even across stores. If a
// store has no room and can make none, it charges nothing and marks the claim
// that lacked room as Degraded.
func applyInMemory(kind OpKind, claims []claim) {
	var s search
	for {
		blocked, need := tryInMemory(kind, claims)
		if blocked < 0 {
			return
		}
		c := &claims[blocked]
		evicted, retry := c.memory.makeRoom(c.hash, need, &s)
		c.evicted += evicted
		if !retry {
			tryInMemory(OpPeek, claims)
			c.decision.refuseDegraded()
			return
		}
	}
}

// usualClaims is how many limits an operation can have without allocating.
const usualClaims = 4

// tryInMemory returns -1, or else the claim that needs room and how many bytes.
func tryInMemory(kind OpKind, claims []claim) (blocked int, need int64) {
	locks := lockShards(claims, make([]orderedShard, 0, usualClaims))
	defer unlockShards(locks)

	type cell struct {
		spilled  *record
		unpacked record
	}
	cells := slices.Grow(make([]cell, 0, usualClaims), len(claims))[:len(claims)]
	recordOf := func(i int) *record { return cmp.Or(cells[i].spilled, &cells[i].unpacked) }

	allFit := true
	for i := range claims {
		c := &claims[i]
		at := c.shard().find(c.hash)
		if cells[i].spilled = at.spilled(); cells[i].spilled == nil {
			at.unpack(&cells[i].unpacked)
		}
		allFit = c.measure(kind, &recordOf(i).state) && allFit
	}
	for i := range claims {
		c, r := &claims[i], recordOf(i)
		if at := c.shard().find(c.hash); c.adds(kind, allFit, &r.state) && !c.memory.hasRoom(at, r, c.quota) {
			return i, at.growth(r, c.quota)
		}
	}
	for i := range claims {
		c, r := &claims[i], recordOf(i)
		before := r.bytes()
		changed := c.finish(kind, allFit, &r.state)
		switch {
		case kind == OpTake && !c.fits && !c.decision.Never:
			r.rank = pinned
		case changed:
			r.rank = rankOf(r.used(c.quota, c.clock), c.quota)
		default:
			continue
		}
		// An earlier claim's save may have moved this one's slot.
		c.memory.save(c.shard(), c.shard().find(c.hash), c.hash, r, before)
	}
	return -1, 0
}

func (c *claim) shard() *shard { return &c.memory.shards[c.memory.shardIndex(c.hash)] }

type orderedShard struct {
	order uint64
	*shard
}

// lockShards locks in one order across all stores, so that it cannot deadlock.
func lockShards(claims []claim, locks []orderedShard) []orderedShard {
	for i := range claims {
		c := &claims[i]
		locks = append(locks, orderedShard{c.memory.serial*maxShards + c.memory.shardIndex(c.hash), c.shard()})
	}
	if len(locks) > 1 {
		slices.SortFunc(locks, func(a, b orderedShard) int { return cmp.Compare(a.order, b.order) })
		locks = slices.Compact(locks)
	}
	for _, l := range locks {
		l.mu.Lock()
	}
	return locks
}

func unlockShards(locks []orderedShard) {
	for _, l := range locks {
		l.mu.Unlock()
	}
}

// save stores a record that took before bytes, and keeps the store's accounts.
func (m *MemoryStore) save(sh *shard, at place, hash uint64, r *record, before int64) {
	var grown int64
	if r.isSpilled {
		grown = r.bytes() - before
	}
	switch lifetime := r.lifetime(); {
	case lifetime == longAgo && at.found:
		grown -= at.segment.delete(at.slot)
	case lifetime != longAgo && !r.isSpilled:
		grown = sh.put(at, hash, r)
	}
	if grown != 0 {
		m.bytes.Add(grown)
	}
	if r.lifetime() != longAgo {
		m.sweepAfter(r.lifetime())
	}
}
