package weir

import "sort"

// An entry is the cost admitted up to a time, as a running sum. Sums may wrap
// around, so only their differences mean anything.
type entry struct{ at, sum int64 }

// A queue is a ring of entries, oldest first.
type queue struct {
	firstAt   int64 // the oldest entry's time, so that most decisions need not load the ring
	len, head int
	ring      []entry // its length is a power of two
}

// minRing holds a limit of 5, the usual one for logins.
const minRing = 4

func (q *queue) get(i int) *entry { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

// countBefore returns the number of entries earlier than t.
func (q *queue) countBefore(t int64) int {
	return sort.Search(q.len, func(i int) bool { return q.get(i).at >= t })
}

// countBelow returns the number of entries whose running sum is below sum.
func (q *queue) countBelow(sum int64) int {
	return sort.Search(q.len, func(i int) bool { return q.get(i).sum-sum >= 0 })
}

func (q *queue) push(e entry) {
	if q.len == len(q.ring) {
		q.resize(q.grownSize())
	}
	if q.len == 0 {
		q.firstAt = e.at
	}
	*q.get(q.len) = e
	q.len++
}

func (q *queue) pop() entry {
	first := *q.get(0)
	q.head++
	q.len--
	q.firstAt = q.get(0).at
	if len(q.ring) > minRing && q.len < len(q.ring)/8 {
		q.resize(len(q.ring) / 2)
	}
	return first
}

func (q *queue) remove(i int) {
	q.len--
	for ; i < q.len; i++ {
		*q.get(i) = *q.get(i + 1)
	}
	q.firstAt = q.get(0).at
}

func (q *queue) grownSize() int { return max(2*len(q.ring), minRing) }

func (q *queue) resize(size int) {
	ring := make([]entry, size)
	for i := range q.len {
		ring[i] = *q.get(i)
	}
	q.ring, q.head = ring, 0
}
