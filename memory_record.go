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
// charged. It is the exponent and first four bits of that share as a float, so
// it is as fine for 1 in a million as for 1 in 5.
type rank uint16

const (
	rankFloor      = (127 - 41) << 4 // a share of 2^-41, less than 1 in MaxCount
	pinned    rank = 127<<4 - rankFloor
)

// rankOf returns pinned only for a key that has nothing left.
func rankOf(used int64, q *quota) rank {
	if used >= q.capacity {
		return pinned
	}
	share := max(math.Float32bits(float32(used)/float32(q.capacity))>>19, rankFloor)
	return min(rank(share-rankFloor), pinned-1)
}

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

func (r *record) pack() (p packed, ok bool) {
	at, life, total := uint64(r.at), uint64(r.expires-r.at), uint64(r.total)
	ok = r.rest == 0 && r.id == 0 && r.older.len == 0 && r.bannedUntil <= r.at &&
		at>>(64-rankBits) == 0 && life>>(64-totalBits) == 0 && total>>totalBits == 0
	return packed{at<<rankBits | uint64(r.rank), life<<totalBits | total}, ok
}

// unpack fills in a zero record.
func (p packed) unpack(r *record) {
	r.at, r.expires, r.bannedUntil = int64(p.time>>rankBits), p.expires(), longAgo
	r.total, r.rank = int64(p.size&(1<<totalBits-1)), p.rank()
}

func (p packed) expires() int64 { return int64(p.time>>rankBits + p.size>>totalBits) }

func (p packed) rank() rank { return rank(p.time & (1<<rankBits - 1)) }
