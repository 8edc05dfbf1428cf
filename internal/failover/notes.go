package failover

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/meter"
)

// pruneInterval is how often a long outage is cleared of notes that no longer count.
const pruneInterval = 5 * time.Second

// A note is something that the store has missed on one key: either all the costs and
// any ban since the last note, or one refund. Its key's lock guards it.
type note struct {
	memo  *memo
	bytes int64
	until atomic.Int64 // when it stops counting, on the steady clock

	since int64
	quota meter.Quota // a bucket's drains at this node's share of the rate
	costs meter.State

	bannedAt, bannedUntil int64

	ticket   meter.Ticket
	refunded int64 // 0 in a note of costs
}

// A backlog is what a server has yet to be told.
type backlog struct {
	mu    sync.Mutex
	notes []*note
	lost  []*memo // to be restored

	// These belong to the server's repairs.
	refunds, raises, additions, lookUps []*write
	sealed                              []*note // of costs, and not yet among the additions
	prunedAt                            int64
}

func (m *memo) hasNotes() bool { return m.guess != nil && m.guess.unwritten > 0 }

// newNote returns nil if there is no room for one.
func (op *operation) newNote(e entry) *note {
	k := op.link
	if !k.hasRoomForNote(e.limit) {
		k.drop(1, e.limit, "there is no room for it")
		return nil
	}
	n := &note{memo: e.memo, since: e.now, quota: *e.quota, costs: meter.Unused(), bannedUntil: meter.LongAgo}
	e.guess.unwritten++
	k.unwritten.Add(1)
	k.account(n)

	op.backlog.add(n)
	op.witness.CompareAndSwap(nil, e.limit)
	op.repairs.request(0)
	return n
}

// hasRoomForNote lets a limit's notes take twice what all notes leave of three quarters
// of the memory. So one limit can have half of it, and a flood always leaves some for the next.
func (k *Link) hasRoomForNote(l *Limit) bool {
	free := k.memos.Budget()/4*3 - k.noteBytes.Load()
	return l.count.noteBytes.Load() < 2*free
}

// account counts a note against the bound, with the memo that it may outlive.
func (k *Link) account(n *note) {
	bytes := int64(unsafe.Sizeof(*n)+unsafe.Sizeof(*n.memo)+unsafe.Sizeof(*n.memo.guess)) + int64(len(n.memo.key)) + n.costs.Older.Bytes()
	k.setBytes(n, bytes)
}

func (k *Link) setBytes(n *note, bytes int64) {
	n.memo.limit.count.noteBytes.Add(bytes - n.bytes)
	k.noteBytes.Add(bytes - n.bytes)
	k.memos.Lend(bytes - n.bytes)
	n.bytes = bytes
}

// release ends a note that was written, or is no longer to be.
func (k *Link) release(n *note) {
	n.memo.guess.unwritten--
	k.unwritten.Add(-1)
	k.setBytes(n, 0)
}

// drop counts what the store will never learn. The warning is left to a goroutine,
// since a key may be locked.
func (k *Link) drop(notes int64, l *Limit, reason string) {
	total := k.dropped.Add(notes)
	if k.droppedWarning.isDue() {
		go l.log().Warn("the rate limit store will not learn of some usage: "+reason, "dropped", total)
	}
}

// openNote returns the note of costs that is being added to, or nil if there is no room.
func (op *operation) openNote(e entry) *note {
	g := e.guess
	if g.note == nil {
		g.note = op.newNote(e)
	}
	return g.note
}

// noteCost notes a cost that this node has charged to its guess, if the store is
// to be told. It reports whether it did.
func (op *operation) noteCost(e entry, cost int64, f fate) bool {
	if cost == 0 || e.quota.HoldsPlaces() {
		return false
	}
	var n *note
	if f == missed {
		n = op.openNote(e)
	}
	if n == nil {
		e.chargeKnown(cost)
		return false
	}
	at := e.now
	if e.quota.Algorithm.IsBucket() {
		// A bucket drains once, not once for the store's level and again for each node's.
		n.quota.Count = max(e.quota.Count/e.guess.weight, 1)
		at = max(at, e.known().Expires)
	}
	n.costs.Charge(&n.quota, at, cost)
	n.updateUntil(e)
	op.link.account(n)
	return true
}

func (op *operation) noteBan(e entry) {
	n := op.openNote(e)
	if n != nil {
		n.bannedAt, n.bannedUntil = e.now, e.state.BannedUntil
		n.updateUntil(e)
	}
}

func (n *note) updateUntil(e entry) { n.until.Store(max(n.costs.Expires, n.bannedUntil) - e.offset) }

func (op *operation) noteRefund(e entry, t meter.Ticket, refund int64) {
	n := op.newNote(e)
	if n == nil {
		return
	}
	n.ticket, n.refunded = t, refund
	charged, longest := meter.Unused(), *e.quota
	longest.Lease = 0 // a place may have been taken for longer than it is freed under
	charged.Charge(&longest, e.now, max(t.Cost, e.quota.Capacity))
	n.until.Store(charged.Lifetime() - e.offset)
}

// holds reports whether a local ticket's cost is in this note, and not an earlier one.
func (n *note) holds(t meter.Ticket) bool { return t.At >= n.since }

func (n *note) refund(e entry, t meter.Ticket, refund int64) {
	t.Mark = n.costs.Mark // the guess has seen how much a bucket can give back
	n.costs.Refund(&n.quota, e.now, t, refund)
}

// seal keeps anything more from being added to the note.
func (n *note) seal() {
	g := n.memo.guess
	if g.note == n {
		g.note = nil
	}
}

func (b *backlog) add(n *note) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notes = append(b.notes, n)
}

func (b *backlog) takeNotes() (notes []*note) {
	b.mu.Lock()
	defer b.mu.Unlock()
	notes, b.notes = b.notes, nil
	return notes
}

func (s *server) pruneNotes() {
	b, now := &s.backlog, clock.Steady()
	if now-b.prunedAt < meter.Span(pruneInterval) {
		return
	}
	b.prunedAt = now
	kept := slices.DeleteFunc(b.takeNotes(), func(n *note) (isPruned bool) {
		if n.until.Load() > now {
			return false
		}
		n.memo.edit(func(entry) {
			isPruned = n.until.Load() <= now
			if isPruned {
				n.seal()
				s.link.release(n)
			}
		})
		return isPruned
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notes = append(kept, b.notes...)
}
