package weir

import (
	"cmp"
	"slices"
)

// take is the short way to decide on one key. It declines, having changed
// nothing, when the decision would start a ban or need an eviction.
func (m *MemoryStore) take(hash uint64, q *quota, clock, cost int64, bans bool, d *Decision) (done bool) {
	sh := m.shardOf(hash)
	sh.mu.Lock()
	at := sh.find(hash)
	r := at.spilled // not at.record, whose scratch would be zeroed for every key
	if r == nil {
		r = at.unpack(new(record))
	}
	before := r.bytes()
	switch {
	case r.admitBusy(q, clock, cost, d):
	case !bans && r.rank >= pinned && r.refuseUsedUp(q, clock, cost, d):
		sh.mu.Unlock()
		return true
	case !m.decide(at, r, q, clock, cost, bans, d):
		sh.mu.Unlock()
		return false
	}
	r.rerank(q, clock, d)
	if r.isSpilled && r.bytes() != before || !r.isSpilled && !at.repack(r) {
		m.save(sh, at, hash, r, before)
	}
	sh.mu.Unlock()
	return true
}

func (m *MemoryStore) decide(at place, r *record, q *quota, clock, cost int64, bans bool, d *Decision) (done bool) {
	used := r.used(q, clock)
	if r.fits(q, clock, used, cost) {
		if done = m.isRoomy(q, 0) || m.lack(at, r, q, 0) == 0; done {
			r.admit(q, clock, used, cost, d)
		}
	} else if done = !bans || r.banned(clock); done {
		r.refuse(q, clock, used, cost, d)
	}
	return done
}

// chargedAt returns the time of a key's latest charge, or longAgo.
func (m *MemoryStore) chargedAt(hash uint64) int64 {
	sh := m.shardOf(hash)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.find(hash).record(new(record)).at
}

// tryOne carries out an operation on one key. It returns the bytes that it
// lacked room for, having changed nothing, or else 0.
func (m *MemoryStore) tryOne(kind OpKind, hash uint64, p *step) (need int64) {
	sh := m.shardOf(hash)
	sh.mu.Lock()
	at := sh.find(hash)
	r := at.record(new(record))
	fits := p.measure(kind, &r.state)
	if !m.isRoomy(p.quota, 0) && p.adds(kind, fits, &r.state) {
		need = m.lack(at, r, p.quota, 0)
	}
	if need == 0 {
		if before := r.bytes(); r.finish(kind, fits, p) {
			m.save(sh, at, hash, r, before)
		}
	}
	sh.mu.Unlock()
	return need
}

// finish carries a step out, and reports whether the record needs saving.
func (r *record) finish(kind OpKind, allFit bool, p *step) bool {
	changed := p.finish(kind, allFit, &r.state)
	if kind == OpReset || !changed && (kind != OpTake || p.fits) {
		return changed
	}
	d := &p.decision
	if kind == OpSettle {
		d = &Decision{Allowed: true}
		r.describe(p.quota, p.clock, r.used(p.quota, p.clock), d)
	}
	r.rerank(p.quota, p.clock, d)
	return true
}

// applyInMemory carries out one operation atomically, even across stores. If a
// store has no room and can make none, it charges nothing and marks the claim
// that lacked room as Degraded.
func applyInMemory(kind OpKind, claims []claim) {
	var s search
	for {
		blocked, need := tryInMemory(kind, claims)
		if need == 0 {
			return
		}
		c := &claims[blocked]
		evicted, retry := c.memory.makeRoom(c.hash, need, claims, &s)
		c.evicted += evicted
		if !retry {
			tryInMemory(OpPeek, claims)
			c.decision.refuseDegraded()
			c.memory.pin(c.hash)
			return
		}
	}
}

// usualClaims is how many limits an operation can have without allocating.
const usualClaims = 4

// tryInMemory is tryOne for any number of claims, and says which lacked room.
func tryInMemory(kind OpKind, claims []claim) (blocked int, need int64) {
	if c := &claims[0]; len(claims) == 1 {
		return 0, c.memory.tryOne(kind, c.hash, &c.step)
	}
	return trySeveral(kind, claims)
}

func trySeveral(kind OpKind, claims []claim) (blocked int, need int64) {
	locks := lockShards(claims, make([]orderedShard, 0, usualClaims))
	defer unlockShards(locks)

	type cell struct {
		place
		unpacked record
	}
	cells := slices.Grow(make([]cell, 0, usualClaims), len(claims))[:len(claims)]
	recordOf := func(i int) *record { return cmp.Or(cells[i].spilled, &cells[i].unpacked) }

	allFit, others := true, usualGrowth*int64(len(claims)-1)
	for i := range claims {
		c := &claims[i]
		if cells[i].place = c.shard().find(c.hash); cells[i].spilled == nil {
			cells[i].unpack(&cells[i].unpacked)
		}
		allFit = c.measure(kind, &recordOf(i).state) && allFit
	}
	for i := range claims {
		c := &claims[i]
		if c.memory.isRoomy(c.quota, others) || !c.adds(kind, allFit, &recordOf(i).state) {
			continue
		}
		if need := c.memory.lack(cells[i].place, recordOf(i), c.quota, others); need > 0 {
			return i, need
		}
	}
	for i := range claims {
		c, r := &claims[i], recordOf(i)
		if before := r.bytes(); r.finish(kind, allFit, &c.step) {
			at := cells[i].place
			if len(locks) < len(claims) {
				at = c.shard().find(c.hash) // a save to the same shard may have moved it
			}
			c.memory.save(c.shard(), at, c.hash, r, before)
		}
	}
	return 0, 0
}

func (c *claim) shard() *shard { return c.memory.shardOf(c.hash) }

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
