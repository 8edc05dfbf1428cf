package failover

import (
	"context"
	"errors"
	"slices"

	"github.com/weir/weir/internal/meter"
)

// A reservation may be admitted by the store or by this node, and then be settled
// while the store is up or down. Its refund must reach wherever its cost now is.

func isLocal(t meter.Ticket) bool { return t.ID < 0 }

// isNoted reports whether the store is to learn of a local ticket's cost.
func isNoted(t meter.Ticket) bool { return t.ID&1 == 0 }

// settle carries out a settlement or a ban. It never fails for an outage: what the store cannot be told is noted.
func (op *operation) settle(ctx context.Context) (err error) {
	defer op.link.refusals.outdate(op.keys)
	op.letGoOfPlaces()
	outage := op.outage.Load()
	if outage != nil {
		return op.fallBack(outage.failure)
	}
	if !slices.ContainsFunc(op.checks, func(c Check) bool { return isLocal(c.Ticket) }) {
		return op.decide(ctx)
	}
	if len(op.checks) == 1 {
		return op.settleLocalTicket(ctx)
	}
	for i := range op.checks {
		err = errors.Join(err, op.link.Apply(ctx, meter.Settle, op.keys[i:i+1], op.checks[i:i+1]))
	}
	return err
}

// settleLocalTicket goes to the store if that has been told of the cost.
func (op *operation) settleLocalTicket(ctx context.Context) error {
	c, isWritten := &op.checks[0], false
	op.edit(func(entryAt func(int) entry) {
		e := entryAt(0)
		isWritten = e.guess != nil && e.guess.unwritten == 0 && c.Ticket.ID == e.guess.ticketID && e.isInWindow(c.Ticket)
		if !isWritten {
			op.settleLocally(entryAt, &failure{since: op.sent.steady, fate: missed})
			return
		}
		stored := e.guess.toStore(c.Ticket)
		_, isRefundedLater := e.reserved.toLocal(stored, e.state)
		if e.isGuessing() && !isRefundedLater {
			e.refundShare(c)
		}
		c.Ticket = stored
	})
	if isWritten {
		return op.decide(ctx)
	}
	return nil
}

func (op *operation) settleLocally(entryAt func(int) entry, f *failure) {
	for i := range op.checks {
		e, c := entryAt(i), &op.checks[i]
		e.beginGuess(f.since)
		freed := e.settleShare(c)
		switch {
		case c.Refund == 0 || c.Ticket.ID == 0:
		case !isLocal(c.Ticket):
			e.foreseeRefund(c.Ticket, c.Refund)
			if f.fate == missed {
				op.noteRefund(e, c.Ticket, c.Refund)
			}
		case !isNoted(c.Ticket) || !e.isInWindow(c.Ticket):
		case !e.isForeign(c.Ticket) && e.guess.note != nil && e.guess.note.holds(c.Ticket):
			e.guess.note.refund(e, c.Ticket, freed)
		default:
			op.noteRefund(e, c.Ticket, c.Refund)
		}
		op.noteCost(e, c.Cost, f.fate)
	}
	op.keepPlaces(false)
}

// settleShare corrects the guess, and returns how much of the refund that freed.
func (e entry) settleShare(c *Check) (freed int64) {
	freed = e.refundShare(c)
	e.state.Charge(c.Quota, e.now, c.Cost*e.guess.weight)
	return freed
}

func (e entry) refundShare(c *Check) (freed int64) {
	g, q := e.guess, c.Quota
	before := e.state.Used(q, e.now)
	t, isKnown := e.reserved.toLocal(c.Ticket, e.state)
	if isKnown {
		e.state.Refund(q, e.now, t, c.Refund)
	} else if c.Ticket.ID&^1 == g.ticketID && e.isInWindow(c.Ticket) {
		t := c.Ticket
		t.Cost *= g.weight
		e.state.Refund(q, e.now, t, c.Refund*g.weight)
	}
	return (before - e.state.Used(q, e.now) + g.weight - 1) / g.weight
}

// refundKnown does to the store's figures what the store will do with its ticket.
func (e entry) refundKnown(t meter.Ticket, n int64) {
	local, isKnown := e.reserved.toLocal(t, e.known())
	if isKnown {
		e.known().Refund(e.quota, e.now, local, n)
	}
}

// foreseeRefund is refundKnown for a refund that no answer has shown. It lowers the
// sighting too, from which the cost would otherwise be restored.
func (e entry) foreseeRefund(t meter.Ticket, n int64) {
	before := e.known().Used(e.quota, e.now)
	e.refundKnown(t, n)
	e.seen.Used -= before - e.known().Used(e.quota, e.now)
}

// isInWindow reports whether a local ticket is from this fixed window. Its ID does
// not tell, as a store's does.
func (e entry) isInWindow(t meter.Ticket) bool {
	return e.quota.Algorithm != meter.FixedWindow || e.quota.WindowEnd(t.At) > e.now
}

// toLocal converts a store's ticket for a state of this node's. It is known only if
// the store's answers to this node included its cost.
func (b bridge) toLocal(t meter.Ticket, s *meter.State) (local meter.Ticket, isKnown bool) {
	local = meter.Ticket{At: t.At - b.storeAt + b.localAt, Mark: meter.UnknownMark(s.Mark), Cost: t.Cost}
	return local, t.ID > 0 && t.ID == b.id && t.At <= b.storeAt
}

// toStore converts a local ticket whose note has been written.
func (g *guess) toStore(t meter.Ticket) meter.Ticket {
	if t.At < g.writtenFrom {
		return meter.Ticket{}
	}
	return g.written.toStore(t)
}

func (b bridge) toStore(t meter.Ticket) meter.Ticket {
	return meter.Ticket{ID: b.id, At: t.At - b.localAt + b.storeAt, Mark: meter.UnknownMark(0), Cost: t.Cost}
}

// noteWritten takes in the bridge from the writing of a note. Of several to one state it
// keeps the one that dates earliest, since a refund looks for its cost from its time on.
func (g *guess) noteWritten(since int64, b bridge) {
	switch {
	case b.id != g.written.id:
		g.written, g.writtenFrom = b, since
	case b.storeAt-b.localAt < g.written.storeAt-g.written.localAt:
		g.written = b
	}
}
