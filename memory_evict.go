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
	// evictionBand keeps that batch to keys that have used within about a quarter
	// more than the least used, so that a flood of light keys takes no heavy ones.
	evictionBand = 4
	// usualGrowth is the bytes allowed for each further key of one operation: a
	// record, its first ring and its share of the table.
	usualGrowth = 320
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

// isRoomy is a cheap test that there is room for any charge but a sliding log's,
// and for extra bytes besides.
func (m *MemoryStore) isRoomy(q *quota, extra int64) bool {
	return m.bytes.Load()+extra < m.budget/2 && q.algorithm != SlidingLog
}

// lack returns the bytes needed for one more charge to r and extra besides, if
// the budget does not have them, and otherwise 0.
func (m *MemoryStore) lack(at place, r *record, q *quota, extra int64) int64 {
	need, budget := at.growth(r, q), m.budget
	if at.needsSlots() {
		budget -= budget / newcomerReserve
	}
	if need == 0 || m.bytes.Load()+need+extra <= budget {
		return 0
	}
	return need + extra
}

// pin keeps a key that was refused for lack of room, like any other refused key.
func (m *MemoryStore) pin(hash uint64) {
	sh := m.shardOf(hash)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	at := sh.find(hash)
	r := at.record(new(record))
	if r.rank = pinned; !r.isSpilled {
		at.repack(r)
	}
}

// A search is one call's effort to make room.
type search struct{ tried, fruitless int }

// makeRoom evicts from one segment, and reports whether to try again. It begins
// with the key's own, where freed slots are used again without allocating.
func (m *MemoryStore) makeRoom(hash uint64, need int64, claims []claim, s *search) (evicted int64, retry bool) {
	now := m.now()
	if since := now.steady - m.jammedAt.Load(); 0 <= since && since < jamPause || need > max(m.budget/largestGrowth, MinMemory) {
		return 0, false
	}
	if s.fruitless == jamAfter {
		m.jammedAt.Store(now.steady)
		return 0, false
	}
	if s.tried++; s.tried > 1 {
		hash = rand.Uint64()
	}
	sh := m.shardOf(hash)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	g := sh.find(hash).segment
	keys := g.keys
	evicted, freed := g.evict(now, claims)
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
// matter least. Hashing makes a segment a fair sample of the store. The claims'
// own keys stay, or a key could start afresh by asking for room.
func (g *segment) evict(now moment, claims []claim) (evicted, freed int64) {
	evictable := func(s standing) bool {
		for i := range claims {
			if claims[i].hash == s.hash {
				return false
			}
		}
		return s.stayTime <= 0
	}
	keys, worths, lowest := g.keys, make([]uint64, 0, maxSlots), pinned
	freed = g.each(now, func(s standing) bool {
		if s.life > 0 && evictable(s) {
			worths, lowest = append(worths, s.worth()), min(lowest, s.rank)
		}
		return s.life > 0
	})
	wanted := keys/evictionShare + 1 - (keys - g.keys)
	if wanted <= 0 || len(worths) == 0 {
		return 0, freed
	}
	cutoff := quantile(worths, wanted)
	keys, ties := g.keys, wanted
	freed += g.each(now, func(s standing) bool {
		if s.worth() > cutoff || s.rank > lowest+evictionBand || !evictable(s) {
			return true
		}
		if s.worth() == cutoff {
			ties--
			return ties < 0
		}
		return false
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
// among equals the oldest goes.
func (s standing) worth() uint64 { return uint64(s.rank)<<53 | uint64(min(s.life, forever)) }
