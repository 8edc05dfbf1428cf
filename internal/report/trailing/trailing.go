// Package trailing counts what a client did in the window that ends now. It is
// the yardstick that limiters are measured with, so it shares no code with them.
package trailing

import (
	"encoding/binary"
	"runtime"
)

// A Count is a sum of costs, each of which lapses at its own time. The zero
// value is empty. Times are in microseconds, and never go back.
type Count struct {
	total  int64
	newest entry // kept apart, so that a client's lone request allocates nothing

	earlier []byte // the other entries, packed, since a day's window holds most of a log
	oldest  int64  // when the first of them lapses
}

type entry struct{ lapses, cost int64 }

// At returns the sum of the costs that lapse after now.
func (c *Count) At(now int64) int64 {
	if c.newest.lapses <= now {
		*c = Count{earlier: c.earlier[:0]}
	}
	for len(c.earlier) > 0 && c.oldest <= now {
		cost, gap := c.unpack()
		c.total, c.oldest = c.total-cost, c.oldest+gap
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
		c.pack(c.newest.cost, lapses-c.newest.lapses)
		c.newest = entry{lapses: lapses}
	}
	c.newest.cost += cost
	c.total += cost
	return c.total
}

// Next returns when the oldest cost lapses, and false if there is none.
func (c *Count) Next() (lapses int64, ok bool) { return c.oldest, !c.isEmpty() }

// Fetch brings into the cache what the next Add will need.
func (c *Count) Fetch() {
	runtime.KeepAlive(c.total)
	if len(c.earlier) > 0 {
		runtime.KeepAlive(c.earlier[len(c.earlier)-1])
	}
}

func (c *Count) isEmpty() bool { return c.newest == entry{} && len(c.earlier) == 0 }

// A packed entry is a varint of the gap from its lapse to the next, above two
// flags. Most are a single request in a log with whole seconds, and take a byte or two.
const (
	inSeconds = 1 << iota // the gap is
	hasCost               // a varint of a cost other than 1 follows
	flagBits  = iota

	second = 1_000_000
)

func (c *Count) pack(cost, gap int64) {
	word := gap << flagBits
	if gap%second == 0 {
		word = gap/second<<flagBits | inSeconds
	}
	if cost == 1 {
		c.write(word)
	} else {
		c.write(word | hasCost)
		c.write(cost)
	}
}

func (c *Count) unpack() (cost, gap int64) {
	word := c.read()
	cost, gap = 1, word>>flagBits
	if word&inSeconds != 0 {
		gap *= second
	}
	if word&hasCost != 0 {
		cost = c.read()
	}
	return cost, gap
}

func (c *Count) write(n int64) { c.earlier = binary.AppendUvarint(c.earlier, uint64(n)) }

func (c *Count) read() int64 {
	n, size := binary.Uvarint(c.earlier)
	c.earlier = c.earlier[size:]
	return int64(n)
}
