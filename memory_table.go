package weir

import (
	"math/bits"
	"slices"
	"sync"
)

// A key's hash picks its shard, its segment and its first slot:
//
//	| segment (up to 24 bits) | slot (32) | shard (8) |
//
// A shard is one lock and an extendible hash table: a directory of segments,
// each of which grows, splits and shrinks by itself. So no pause is longer than
// the copying of one segment, however many keys there are.
const (
	shardBits = 8
	maxShards = 1 << shardBits
)

type shard struct {
	mu        sync.Mutex
	directory []*segment // 1<<depth long, or nil
	depth     uint
	_         [24]byte // to a cache line, so that cores do not contend for neighbours
}

// A segment is an open-addressing table with linear probing. Its columns are
// apart so that probing reads only hashes, and so that the garbage collector has
// nothing to scan until a record needs more room than a packed slot.
type segment struct {
	hashes  []uint64  // 0 marks a free slot
	spilled []*record // nil until needed; where an element is set, packed is unused
	packed  []packed
	keys    int
	depth   uint // how many leading bits of the hash its keys share
}

// Segments double while they are small and 5/8 full, which keeps probes short
// where memory is no concern. From largeSlots they grow by a step when 85% full,
// which holds a packed key under 36 bytes. The steps are sizes that Go's
// allocator serves without waste.
const (
	minSlots   = 8
	largeSlots = 1024
	slotStep   = 256
	maxSlots   = 2048

	slotBytes    = 24
	pointerBytes = 8
)

func keysThatFit(slots int) int {
	if slots < largeSlots {
		return slots * 5 / 8
	}
	return slots * 85 / 100
}

// slotsFor returns the smallest size that holds so many keys.
func slotsFor(keys int) int {
	if keys == 0 {
		return 0
	}
	slots := min(max(1<<bits.Len(uint((8*keys-1)/5)), minSlots), largeSlots)
	for keysThatFit(slots) < keys {
		slots += slotStep
	}
	return slots
}

// A place is where a key is, or where it would go. It holds until the shard changes.
type place struct {
	segment *segment
	slot    int
	found   bool
	spilled *record // nil if the key is packed or absent
}

func (sh *shard) find(hash uint64) place {
	if sh.directory == nil {
		sh.directory = []*segment{{}}
	}
	g := sh.directory[hash>>1>>((63-sh.depth)&63)]
	hashes := g.hashes
	if len(hashes) == 0 {
		return place{segment: g}
	}
	// Reading the record's column before probing lets the two cache misses overlap.
	home := g.home(hash)
	atHome := g.spilledAt(home)
	for i := home; ; i = g.next(i) {
		switch h := hashes[i]; {
		case h == hash && i == home:
			return place{g, i, true, atHome}
		case h == hash:
			return place{g, i, true, g.spilledAt(i)}
		case h == 0:
			return place{segment: g, slot: i}
		}
	}
}

func (g *segment) spilledAt(slot int) *record {
	if slot >= len(g.spilled) {
		return nil
	}
	return g.spilled[slot]
}

// unpack fills in a zero record from a place that has no spilled one.
func (at place) unpack(r *record) *record {
	if at.found {
		at.segment.packed[at.slot].unpack(r)
	} else {
		r.at, r.expires, r.bannedUntil = longAgo, longAgo, longAgo
	}
	return r
}

// record returns the spilled record, or else unpacks one into scratch.
func (at place) record(scratch *record) *record {
	if at.spilled != nil {
		return at.spilled
	}
	return at.unpack(scratch)
}

// repack stores a record back in its packed slot, if it has one and still fits.
func (at place) repack(r *record) bool {
	if !at.found || !r.isPackable() {
		return false
	}
	at.segment.packed[at.slot] = r.pack()
	return true
}

// needsSlots reports whether a key put here would make the segment grow.
func (at place) needsSlots() bool {
	return !at.found && at.segment.keys >= keysThatFit(len(at.segment.hashes))
}

// growth returns about the most bytes that one charge to r could add.
func (at place) growth(r *record, q *quota) int64 {
	var bytes int64
	if ring := len(r.older.ring); r.older.len == ring && (q.algorithm == SlidingLog || q.algorithm == Rolling && ring < slots) {
		bytes = entryBytes * int64(r.older.grownSize()-ring)
	}
	if r.isSpilled {
		return bytes
	}
	if at.segment.spilled == nil {
		bytes += pointerBytes * int64(len(at.segment.hashes)) * 5 / 4 // the allocator rounds up
	}
	if at.needsSlots() {
		bytes += (slotBytes + pointerBytes) * int64(min(max(len(at.segment.hashes), minSlots), 2*slotStep))
	}
	return bytes + recordBytes
}

// put stores a copy of a record that is not spilled, and returns the bytes added.
func (sh *shard) put(at place, hash uint64, r *record) (grown int64) {
	for at.needsSlots() {
		grown += sh.grow(at.segment, hash)
		at = sh.find(hash)
	}
	g := at.segment
	if !at.found {
		g.hashes[at.slot] = hash
		g.keys++
	}
	if r.isPackable() {
		g.packed[at.slot] = r.pack()
		return grown
	}
	spilled := new(*r)
	spilled.isSpilled = true
	before := g.bytes()
	g.spill(at.slot, spilled)
	return grown + g.bytes() - before + spilled.bytes()
}

// grow enlarges or splits the segment that holds hash, and returns the bytes added.
func (sh *shard) grow(g *segment, hash uint64) int64 {
	if slots := slotsFor(g.keys + 1); slots <= maxSlots {
		return g.resize(slots)
	}
	if g.depth == sh.depth {
		doubled := make([]*segment, 2*len(sh.directory))
		for i := range doubled {
			doubled[i] = sh.directory[i/2]
		}
		sh.directory, sh.depth = doubled, sh.depth+1
	}
	bit := 63 - g.depth
	halves := [2]*segment{{depth: g.depth + 1}, {depth: g.depth + 1}}
	var keys [2]int
	for _, h := range g.hashes {
		if h != 0 {
			keys[h>>bit&1]++
		}
	}
	span := 1 << (sh.depth - g.depth)
	first := int(hash>>(64-sh.depth)) &^ (span - 1)
	for side, half := range halves {
		half.resize(slotsFor(keys[side] + keys[side]/8))
		for i := range span / 2 {
			sh.directory[first+side*span/2+i] = half
		}
	}
	for i, h := range g.hashes {
		if h != 0 {
			halves[h>>bit&1].copySlot(g, i)
		}
	}
	return halves[0].bytes() + halves[1].bytes() - g.bytes()
}

// bytes leaves out the spilled records themselves.
func (g *segment) bytes() int64 {
	return slotBytes*int64(len(g.hashes)) + pointerBytes*int64(cap(g.spilled))
}

func (g *segment) home(hash uint64) int {
	return int(uint64(uint32(hash>>shardBits)) * uint64(len(g.hashes)) >> 32)
}

func (g *segment) next(slot int) int {
	if slot++; slot == len(g.hashes) {
		return 0
	}
	return slot
}

func (g *segment) spill(slot int, r *record) {
	if g.spilled == nil {
		// Grow reveals what the allocator rounded up to, for the accounts.
		g.spilled = slices.Grow(g.spilled, len(g.hashes))[:len(g.hashes)]
	}
	g.spilled[slot] = r
}

// resize returns the bytes added.
func (g *segment) resize(slots int) int64 {
	old := *g
	*g = segment{hashes: make([]uint64, slots), packed: make([]packed, slots), depth: old.depth}
	for i, h := range old.hashes {
		if h != 0 {
			g.copySlot(&old, i)
		}
	}
	return g.bytes() - old.bytes()
}

func (g *segment) copySlot(from *segment, slot int) {
	i := g.home(from.hashes[slot])
	for g.hashes[i] != 0 {
		i = g.next(i)
	}
	g.hashes[i], g.packed[i] = from.hashes[slot], from.packed[slot]
	if r := from.spilledAt(slot); r != nil {
		g.spill(i, r)
	}
	g.keys++
}

// delete frees a slot, moves later keys back so that every probe still finds
// them, and returns the bytes freed.
func (g *segment) delete(hole int) (freed int64) {
	if r := g.spilledAt(hole); r != nil {
		freed = r.bytes()
	}
	for i := g.next(hole); g.hashes[i] != 0; i = g.next(i) {
		home := g.home(g.hashes[i])
		if stays := hole < home && home <= i || i < hole && (hole < home || home <= i); stays {
			continue
		}
		g.hashes[hole], g.packed[hole] = g.hashes[i], g.packed[i]
		if g.spilled != nil {
			g.spilled[hole] = g.spilled[i]
		}
		hole = i
	}
	g.hashes[hole] = 0
	if g.spilled != nil {
		g.spilled[hole] = nil
	}
	g.keys--
	return freed
}

// each calls visit with the standing of every key, and deletes those for which it
// returns false. After deleting, it may visit a key twice. It returns the bytes freed.
func (g *segment) each(now moment, visit func(standing) (keep bool)) (freed int64) {
	var unpacked record
	for i := range g.hashes {
		for g.hashes[i] != 0 {
			r := g.spilledAt(i)
			if r == nil {
				r = &unpacked
				g.packed[i].unpack(r)
			}
			if visit(r.standing(g.hashes[i], now)) {
				break
			}
			freed += g.delete(i)
		}
	}
	return freed
}
