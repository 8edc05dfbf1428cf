package weir

import (
	"context"
	"fmt"
	"hash/maphash"
	"math"
	"math/bits"
	"runtime"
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

func (m *MemoryStore) shardOf(hash uint64) *shard { return &m.shards[m.shardIndex(hash)] }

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
	if len(claims) > 0 {
		applyInMemory(op.Kind, claims)
	}
	for i := range claims {
		op.Checks[i].Decision, op.Checks[i].Ticket = claims[i].decision, claims[i].ticket
	}
	return nil
}
