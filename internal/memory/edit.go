package memory

import (
	"slices"
	"sync/atomic"

	"github.com/weir/weir/internal/meter"
)

// Edit calls edit with a copy of each key's record, atomically, and saves what it
// leaves in them. A record whose state is unused is not kept. It returns how many
// live keys it evicted.
//
// It is for a table whose owner keeps more than a state for each key, and so
// calls [meter.Apply] itself.
func Edit(keys []Key, edit func(records []Record)) (evicted int64) {
	var shardRoom [UsualKeys]*shard
	var sizeRoom [UsualKeys]int64
	shards, sizes := lock(keys, shardRoom[:0]), sizeRoom[:0]
	// The first shard's lock guards its scratch, which spares an allocation.
	scratch := &shards[0].scratch
	records := slices.Grow((*scratch)[:0], len(keys))[:len(keys)]
	for i, key := range keys {
		at := key.shard().visit(key.hash)
		records[i], sizes = at.record(&key.part.quota), append(sizes, at.heapBytes())
	}
	edit(records)
	for i, key := range keys {
		key.save(key.shard().find(key.hash), &records[i].State, records[i].Attachment, sizes[i])
	}
	clear(records)
	if len(records) <= UsualKeys {
		*scratch = records
	}
	unlock(shards)
	return makeRoom(keys)
}

func (at place) record(q *meter.Quota) (r Record) {
	switch {
	case !at.found:
		r.State = meter.Unused()
	case at.segment.slots[at.index].size == 0:
		r = *at.segment.records[at.index]
	default:
		at.segment.load(at.index, &r.State, q)
	}
	return r
}

// Look calls visit with the key's record, while it is locked, if that has an attachment.
// It must change nothing.
func (k Key) Look(visit func(*Record)) {
	sh := k.shard()
	sh.mu.Lock()
	defer sh.mu.Unlock()
	at := sh.find(k.hash)
	if !at.found {
		return
	}
	r := at.segment.records.get(at.index)
	if r != nil && r.Attachment != nil {
		visit(r)
	}
}

// EachAttachment calls visit with every attachment, while its key is locked.
func (t *Table) EachAttachment(visit func(Attachment)) {
	t.eachSegment(func(g *segment) {
		for _, r := range g.records {
			if r != nil && r.Attachment != nil {
				visit(r.Attachment)
			}
		}
	})
}

// addUnlessZero spares cores from contending for a counter that would not change.
func addUnlessZero(counter *atomic.Int64, n int64) {
	if n != 0 {
		counter.Add(n)
	}
}
