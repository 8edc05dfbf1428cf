// Package trailing counts what a client did in the window that ends now. It is
// the yardstick that limiters are measured with, so it shares no code with them.
package trailing

// A Count is a sum of costs, each of which lapses at its own time. The zero
// value is empty. Times are in any one unit, and never go back.
type Count struct {
	total   int64
	newest  entry   // kept apart, so that a client's lone request allocates nothing
	earlier []entry // from head on, oldest first
	head    int
}

type entry struct{ lapses, cost int64 }

// At returns the sum of the costs that lapse after now.
func (c *Count) At(now int64) int64 {
	if c.newest.lapses <= now {
		*c = Count{earlier: c.earlier[:0]}
		return 0
	}
	for c.head < len(c.earlier) && c.earlier[c.head].lapses <= now {
		c.total -= c.earlier[c.head].cost
		c.head++
	}
	return c.total
}

// Add counts a cost from now until it lapses, and returns the new sum.
func (c *Count) Add(now, lapses, cost int64) int64 {
	if c.At(now) > 0 && lapses > c.newest.lapses {
		if len(c.earlier) == cap(c.earlier) && c.head > len(c.earlier)/2 {
			c.earlier, c.head = c.earlier[:copy(c.earlier, c.earlier[c.head:])], 0
		}
		c.earlier = append(c.earlier, c.newest)
		c.newest.cost = 0
	}
	c.newest = entry{lapses, c.newest.cost + cost}
	c.total += cost
	return c.total
}
