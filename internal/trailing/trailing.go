// Package trailing counts what a client did in the window that ends now. It is
// the yardstick that limiters are measured with, so it shares no code with them.
package trailing

import "encoding/binary"

// A Count is a sum of costs, each of which lapses at its own time. The zero
// value is empty. Times are in any one unit, and never go back.
type Count struct {
	total  int64
	newest entry // kept apart, so that a client's lone request allocates nothing

	// A day's window holds most of a log, so the other entries are packed: each is
	// a varint of its cost, and one of the time from its lapse to the next.
	earlier []byte
	oldest  int64 // when the first of them lapses
}

type entry struct{ lapses, cost int64 }

// At returns the sum of the costs that lapse after now.
func (c *Count) At(now int64) int64 {
	if c.newest.lapses <= now {
		*c = Count{earlier: c.earlier[:0]}
	}
	for len(c.earlier) > 0 && c.oldest <= now {
		c.total -= c.unpack()
		c.oldest += c.unpack()
	}
	return c.total
}

// Add counts a cost from now until it lapses, and returns the new sum.
func (c *Count) Add(now, lapses, cost int64) int64 {
	c.At(now)
	switch {
	case c.isEmpty():
		c.oldest, c.newest.lapses = lapses, lapses
	case lapses > c.newest.lapses:
		c.earlier = binary.AppendUvarint(c.earlier, uint64(c.newest.cost))
		c.earlier = binary.AppendUvarint(c.earlier, uint64(lapses-c.newest.lapses))
		c.newest = entry{lapses: lapses}
	}
	c.newest.cost += cost
	c.total += cost
	return c.total
}

// Next returns when the oldest cost lapses, and false if there is none.
func (c *Count) Next() (lapses int64, ok bool) { return c.oldest, !c.isEmpty() }

func (c *Count) isEmpty() bool { return c.newest == entry{} && len(c.earlier) == 0 }

func (c *Count) unpack() int64 {
	value, size := binary.Uvarint(c.earlier)
	c.earlier = c.earlier[size:]
	return int64(value)
}
