package weir

import "math"

// A record is a state as the memory store holds it.
type record struct {
	state
	rank      rank
	isSpilled bool // it lives on the heap, and is not a copy of a packed slot
}

// What the allocator sets aside for a record and for each entry of its ring.
const (
	recordBytes = 112
	entryBytes  = 16
)

func (r *record) bytes() int64 { return recordBytes + entryBytes*int64(len(r.older.ring)) }

// A rank orders keys by the share of their limit that they had used when last
// charged. It is about the logarithm of that share, in sixteenths, so it is as
// fine for 1 in a million as for 1 in 5.
type rank uint16

// pinned is the rank of a key that is used up or being refused.
const pinned rank = 1<<rankBits - 1

func rankOf(used int64, q *quota) rank {
	if used >= q.capacity {
		return pinned
	}
	return pinned - 1 - (sixteenthsLog(q.capacity) - sixteenthsLog(used))
}

// sixteenthsLog is the exponent and first four bits of n as a float.
func sixteenthsLog(n int64) rank { return rank(math.Float64bits(float64(n)+0.5) >> 48) }

// packed holds the simplest and commonest records in the table itself: one
// entry, no ban and no reservation.
//
//	time: | at (54)                       | rank (10) |
//	size: | expires − at (45)    | total (19)         |
type packed struct{ time, size uint64 }

const (
	rankBits  = 10
	totalBits = 19
)

func (r *record) isPackable() bool {
	return r.bannedUntil <= r.at &&
		r.rest|r.id|int64(r.older.len)|r.at>>(64-rankBits)|(r.expires-r.at)>>(64-totalBits)|r.total>>totalBits == 0
}

func (r *record) pack() packed {
	return packed{uint64(r.at)<<rankBits | uint64(r.rank), uint64(r.expires-r.at)<<totalBits | uint64(r.total)}
}

// unpack fills in a zero record.
func (p packed) unpack(r *record) {
	r.at, r.expires, r.bannedUntil = int64(p.time>>rankBits), p.expires(), longAgo
	r.total, r.rank = int64(p.size&(1<<totalBits-1)), p.rank()
}

func (p packed) expires() int64 { return int64(p.time>>rankBits + p.size>>totalBits) }

func (p packed) rank() rank { return rank(p.time & (1<<rankBits - 1)) }
