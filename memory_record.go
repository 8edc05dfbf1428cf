package weir

import (
	"math"
	"math/bits"
)

// A record is a state as the memory store holds it.
type record struct {
	state
	rank        rank
	onWallClock bool
	isSpilled   bool // it lives on the heap, and is not a copy of a packed slot
}

// What the allocator sets aside for a record and for each entry of its ring.
const (
	recordBytes = 112
	entryBytes  = 16
)

func (r *record) bytes() int64 { return recordBytes + entryBytes*int64(len(r.older.ring)) }

// A rank is what eviction knows of a key's usage when it was last charged or refused.
//
// Below pinned, it is about the logarithm of the share of its limit that the key
// had used, in sixteenths, so it is as fine for 1 in a million as for 1 in 5.
// From pinned up, the key had nothing left or was refused, and rank pinned+n
// says that this lasts for no more than 1/2^n of the time from at to expires.
type rank uint16

const pinned rank = 1<<rankBits - 64

// rerank takes in a decision on the record.
func (r *record) rerank(q *quota, clock int64, d *Decision) {
	r.onWallClock = q.algorithm.isAligned()
	if d.Allowed && d.Remaining > 0 {
		r.rank = pinned - 1 - (sixteenthsLog(q.capacity) - sixteenthsLog(d.Used))
	} else if !d.Never {
		span := clock - r.at + toMicros(max(d.RetryAfter, d.RefillAfter))
		r.rank = pinned + rank(max(bits.Len64(uint64(r.expires-r.at))-bits.Len64(uint64(span))-1, 0))
	}
}

// sixteenthsLog is the exponent and first four bits of n as a float.
func sixteenthsLog(n int64) rank { return rank(math.Float64bits(float64(n)+0.5) >> 48) }

// packed holds the simplest and commonest records in the table itself: one
// entry, no ban and no reservation.
//
//	time: | at (53)          | onWallClock (1) | rank (10) |
//	size: | expires − at (45)            | total (19)      |
type packed struct{ time, size uint64 }

const (
	rankBits  = 10
	wallBit   = 1 << rankBits
	atShift   = rankBits + 1
	totalBits = 19
)

func (r *record) isPackable() bool {
	return r.bannedUntil <= r.at &&
		r.rest|r.id|int64(r.older.len)|r.at>>(64-atShift)|(r.expires-r.at)>>(64-totalBits)|r.total>>totalBits == 0
}

func (r *record) pack() packed {
	p := packed{uint64(r.at)<<atShift | uint64(r.rank), uint64(r.expires-r.at)<<totalBits | uint64(r.total)}
	if r.onWallClock {
		p.time |= wallBit
	}
	return p
}

// unpack fills in a zero record.
func (p packed) unpack(r *record) {
	r.at, r.expires, r.bannedUntil = int64(p.time>>atShift), int64(p.time>>atShift+p.size>>totalBits), longAgo
	r.total, r.rank, r.onWallClock = int64(p.size&(1<<totalBits-1)), rank(p.time&(wallBit-1)), p.time&wallBit != 0
}

// A standing is what sweeping and eviction need to know of a key. Its times are
// from now, and negative once they have passed.
type standing struct {
	hash           uint64
	life, stayTime int64 // until it can be forgotten, and until it may be evicted
	rank           rank  // below pinned
}

func (r *record) standing(hash uint64, at moment) standing {
	now := at.steady
	if r.onWallClock {
		now = at.wall
	}
	stay := r.bannedUntil
	if r.rank >= pinned {
		stay = max(stay, r.at+(r.expires-r.at)>>(r.rank-pinned))
	}
	return standing{hash, r.lifetime() - now, stay - now, min(r.rank, pinned-1)}
}
