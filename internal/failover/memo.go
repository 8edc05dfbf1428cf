package failover

import (
	"strings"
	"unsafe"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/meter"
)

// A memo is what this node knows of one key, besides the state that it is attached
// to. That state mirrors the store's, until the node must guess; see [guess].
type memo struct {
	limit    *Limit
	quota    *meter.Quota // of its latest check
	key      string
	tableKey memory.Key

	answered    stamp  // the latest answer that was believed
	restored    uint64 // among the link's answers, when it was last written back
	steadyUntil int64  // before this, on the steady clock, time alone lowers no usage

	mirrored int64 // the running sum of the costs that the mirror was given
	seen     sighting

	// hasForeign says that some of the usage came through other nodes.
	foreignUntil int64
	hasForeign   bool

	isToBeRestored bool  // and its raise is not planned yet
	raises         int32 // that the store has yet to confirm, planned or not

	reserved bridge // to the store's latest ticket
	guess    *guess // nil unless the node has had to decide on the key
}

// Bytes implements [memory.Attachment].
func (m *memo) Bytes() int64 {
	bytes := int64(unsafe.Sizeof(*m)) + int64(len(m.key)) + 16 // the allocator rounds up
	if m.guess != nil {
		bytes += int64(unsafe.Sizeof(*m.guess)) + m.guess.known.Older.Bytes()
	}
	return bytes
}

// A bridge is one ticket's time on two clocks, by which others can be converted.
type bridge struct{ id, storeAt, localAt int64 }

// An entry is a key's record, while it is locked.
type entry struct {
	*memo
	state *meter.State // what the node would decide by
	now   int64        // on the quota's clock
	// offset converts a time on the steady clock to the quota's.
	offset int64
}

func entryOf(r *memory.Record, m *memo, now clock.Moment) entry {
	own := now.On(m.quota.Algorithm.IsAligned())
	return entry{m, &r.State, own, own - now.Steady}
}

// timeOf returns an event's time on the quota's clock.
func (e entry) timeOf(event stamp) int64 { return event.steady + e.offset }

// known returns the state as the store has it, so far as this node can tell.
func (e entry) known() *meter.State {
	if e.isGuessing() {
		return &e.guess.known
	}
	return e.state
}

// chargeKnown gives the mirror a cost that the store has, or may have.
func (e entry) chargeKnown(cost int64) {
	e.known().Charge(e.quota, e.now, cost)
	e.mirrored += cost
}

// edit calls change with the entry of each of the operation's keys, atomically.
func (op *operation) edit(change func(entryAt func(i int) entry)) {
	evicted := memory.Edit(op.keys, func(records []memory.Record) {
		now := clock.Now()
		change(func(i int) entry {
			r, c := &records[i], &op.checks[i]
			if r.Attachment == nil {
				r.Attachment = &memo{key: strings.Clone(c.Key), tableKey: op.keys[i]}
			}
			m := r.Attachment.(*memo)
			m.limit, m.quota = c.Limit, c.Quota
			return entryOf(r, m, now)
		})
		for i := range records {
			if op.checks[i].Quota.HoldsPlaces() {
				records[i].State = meter.Unused() // they have no memos
			}
		}
	})
	if evicted > 0 {
		op.checks[0].Limit.emit(Event{Kind: Eviction, Count: evicted})
	}
}

// edit calls change with the memo's entry. If the memo has been reset or evicted,
// that has a state of its own, which nothing keeps.
func (m *memo) edit(change func(entry)) {
	memory.Edit([]memory.Key{m.tableKey}, func(records []memory.Record) {
		r := &records[0]
		if r.Attachment != memory.Attachment(m) {
			r = &memory.Record{State: meter.Unused()}
		}
		change(entryOf(r, m, clock.Now()))
	})
}

// eachMemo visits every memo, while its key is locked.
func (k *Link) eachMemo(visit func(*memo)) {
	k.memos.EachAttachment(func(a memory.Attachment) { visit(a.(*memo)) })
}
