package weir

import (
	"math/rand/v2"
	"slices"
)

const (
	// newcomerReserve is the share of the budget, 1/16, that new keys may not
	// grow the table into, so that keys already known have room to go on.
	newcomerReserve = 16
	// evictionShare is how much of a segment one eviction takes, 1/8. It spreads
	// the cost of ranking the segment over the keys that then fit.
	evictionShare = 8
	// jamAfter segments in a row with nothing to give mean that the store is
	// jammed with keys that cannot go.
	jamAfter = 32
	// largestGrowth is the share of the budget, 1/4, that one key may ask for at
	// once. Only a sliding log of millions comes near it.
	largestGrowth = 4
	// jamPause, in microseconds, keeps a flood of newcomers from searching a
	// jammed store over and over.
	jamPause = 10_000
)

// isRoomy is a cheap test that there is room for any charge but a sliding log's.
func (m *MemoryStore) isRoomy(q *quota) bool {
	return m.bytes.Load() < m.budget/2 && q.algorithm != SlidingLog
}

// hasRoom reports whether one more charge to r keeps the store within its budget.
func (m *MemoryStore) hasRoom(at place, r *record, q *quota) bool {
	bytes, budget := at.growth(r, q), m.budget
	if at.needsSlots() {
		budget -= budget / newcomerReserve
	}
	return bytes == 0 || m.bytes.Load()+bytes <= budget
}

// A search is one call's effort to make room.
type search struct{ tried, fruitless int }

// makeRoom evicts from one segment, and reports whether to try again. It begins
// with the key's own, where freed slots are used again without allocating.
func (m *MemoryStore) makeRoom(hash uint64, need int64, s *search) (evicted int64, retry bool) {
	now := m.now()
	if since := now - m.jammedAt.Load(); 0 <= since && since < jamPause || need > max(m.budget/largestGrowth, MinMemory) {
		return 0, false
	}
	if s.fruitless == jamAfter {
		m.jammedAt.Store(now)
		return 0, false
	}
	if s.tried++; s.tried > 1 {
		hash = rand.Uint64()
	}
	sh := &m.shards[m.shardIndex(hash)]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	g := sh.find(hash).segment
	keys := g.keys
	evicted, freed := g.evict(now)
	if slots := slotsFor(g.keys); s.tried > 1 && slots < len(g.hashes) {
		freed -= g.resize(slots)
	}
	if s.fruitless++; g.keys < keys || freed > 0 {
		s.fruitless = 0
	}
	m.bytes.Add(-freed)
	m.evictions.Add(evicted)
	return evicted, true
}

// evict deletes what has expired and, if that is little, the live keys that
// matter least. Hashing makes a segment a fair sample of the store.
func (g *segment) evict(now int64) (evicted, freed int64) {
	keys := g.keys
	freed = g.deleteIf(func(s standing) bool { return s.lifetime() <= now })
	wanted := keys/evictionShare + 1 - (keys - g.keys)
	if wanted <= 0 {
		return 0, freed
	}
	worths := make([]uint64, 0, maxSlots)
	for i, h := range g.hashes {
		if h == 0 {
			continue
		}
		if worth, ok := g.standing(i).worth(now); ok {
			worths = append(worths, worth)
		}
	}
	if len(worths) == 0 {
		return 0, freed
	}
	cutoff := quantile(worths, wanted)
	keys, ties := g.keys, wanted
	freed += g.deleteIf(func(s standing) bool {
		worth, ok := s.worth(now)
		if ok && worth == cutoff {
			ties--
			return ties >= 0
		}
		return ok && worth < cutoff
	})
	return int64(keys - g.keys), freed
}

// quantile returns about the nth smallest of values, which are in no order, by
// sorting a sample. Sorting them all would be most of an eviction's time.
func quantile(values []uint64, n int) uint64 {
	const sampleSize = 128
	sample := values[:min(len(values), sampleSize)]
	slices.Sort(sample)
	return sample[min((n-1)*len(sample)/len(values), len(sample)-1)]
}

// worth orders live keys by rank and then by the time they have left, so that
// among equals the oldest goes. It is not ok for a key that must stay.
func (s standing) worth(now int64) (worth uint64, ok bool) {
	return uint64(s.rank)<<53 | uint64(min(s.expires-now, forever)), s.rank != pinned && s.bannedUntil <= now
}
