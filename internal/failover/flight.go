package failover

import (
	"sync"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/meter"
)

// A key's calls overlap, and their answers arrive in any order. So an answer is judged
// against what was known when its call left, and what else was on its way.

// flights has, for each key, the cost of this node's calls that are on their way. A memo
// cannot, since a key has none until its first answer.
type flights [64]flightShard

type flightShard struct {
	mu    sync.Mutex
	costs map[uint64]int64
}

func (f *flights) lock(key memory.Key) *flightShard {
	shard := &f[key.Hash()%uint64(len(f))]
	shard.mu.Lock()
	return shard
}

func (f *flights) costOn(key memory.Key) int64 {
	shard := f.lock(key)
	defer shard.mu.Unlock()
	return shard.costs[key.Hash()]
}

func (f *flights) add(key memory.Key, cost int64) {
	shard := f.lock(key)
	defer shard.mu.Unlock()
	if shard.costs == nil {
		shard.costs = map[uint64]int64{}
	}
	sum := shard.costs[key.Hash()] + cost
	if sum == 0 {
		delete(shard.costs, key.Hash())
		return
	}
	shard.costs[key.Hash()] = sum
}

// A prior is a memo as it was when a call left.
type prior struct {
	memo                      *memo // nil if there was none
	used, lingering, mirrored int64
	flying                    int64 // the call's own part of the cost on its way
}

func (e entry) prior(sent stamp) prior {
	known, asked := e.known(), e.timeOf(sent)
	return prior{memo: e.memo, used: known.Used(e.quota, asked), lingering: known.Lingering(e.quota, asked), mirrored: e.mirrored}
}

// priorOf returns a check's prior. It is empty if its memo has gone since, and with
// that all knowledge of whose the usage was.
func (m *memo) priorOf(c *Check) prior {
	if m != c.prior.memo {
		return prior{flying: c.prior.flying}
	}
	return c.prior
}

// depart must come before the store is asked, and land after its answer is taken in.
func (op *operation) depart() {
	now := clock.Moment{Steady: op.sent.steady, Wall: clock.WallAt(op.sent.steady)}
	for i, key := range op.keys {
		c := &op.checks[i]
		key.Look(func(r *memory.Record) { c.prior = entryOf(r, r.Attachment.(*memo), now).prior(op.sent) })
		if op.kind == meter.Take || op.kind == meter.Settle {
			c.prior.flying = min(c.Cost, meter.MaxCount) // so that no sum overflows
			op.link.flights.add(key, c.prior.flying)
		}
	}
}

func (op *operation) land() {
	for i := range op.checks {
		op.link.flights.add(op.keys[i], -op.checks[i].prior.flying)
	}
}
