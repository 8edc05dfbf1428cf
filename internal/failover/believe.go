package failover

import "github.com/weir/weir/internal/meter"

// A mirror is given each of this node's own costs once, when its answer arrives, so none
// is forgotten early. Beyond those it is given only what no call on its way explains, so
// overlapping calls do not make a key look shared.

// A reckoning divides the usage that an answer shows and the mirror lacks.
type reckoning struct {
	own     int64 // charged by the call itself
	foreign int64 // charged through other nodes
	unsure  int64 // either that, or this node's and not yet heard of
}

func (op *operation) reckon(e entry, c *Check, own int64) reckoning {
	prior := e.priorOf(c)
	unexplained := c.Decision.Used - own - prior.used - (e.mirrored - prior.mirrored)
	if unexplained <= 0 {
		return reckoning{own: own}
	}
	unsure := unexplained // any of it may be notes that are being written
	if !e.hasNotes() {
		flying := op.link.flights.costOn(e.tableKey) - prior.flying
		unsure = min(unexplained, flying+prior.lingering)
	}
	return reckoning{own, unexplained - unsure, unsure}
}

// most returns the most that a mirror should have: what an answer showed, and what it
// was given while that was on its way.
func (m *memo) most(c *Check) int64 { return c.Decision.Used + m.mirrored - m.priorOf(c).mirrored }

// believe makes an entry agree with the answer to a check, which itself charged own.
func (op *operation) believe(e entry, c *Check, own int64, mayLower bool) {
	d, asked := &c.Decision, e.timeOf(op.sent)
	r := op.reckon(e, c, own)
	if mayLower && !op.isOvertaken(e.memo) && r.unsure == 0 {
		e.known().Mirror(e.quota, asked, e.now, d, own, c.banLeft())
	} else {
		op.believeInPart(e, c, r)
	}
	e.mirrored += r.own + r.foreign
	if e.isGuessing() {
		e.raiseGuess(asked, d)
	}
	e.judgeForeign(c, r)

	e.steadyUntil = 0
	if d.Used <= d.Limit && !d.Banned {
		e.steadyUntil = op.sent.steady + meter.Span(d.RefillAfter) - lagAllowance
	}
	e.answered = stamp{e.now - e.offset, op.link.answers.Add(1)}
	op.updateSighting(e, c, r)
}

// refundInPlace takes as much of a refund as the answer shows from the entry that holds
// it. Otherwise a log would forget its oldest costs instead, and date the rest too late.
func (op *operation) refundInPlace(e entry, c *Check, own int64) {
	if op.refunded(c) == 0 || !e.quota.Algorithm.IsLog() {
		return
	}
	excess := e.known().Used(e.quota, e.timeOf(op.sent)) + own - e.most(c)
	e.refundKnown(c.Ticket, min(c.Refund, excess))
}

// believeInPart takes in an answer that may be older than what is known, or may show
// costs whose own answers are yet to come.
func (op *operation) believeInPart(e entry, c *Check, r reckoning) {
	d, known, asked := c.Decision, e.known(), e.timeOf(op.sent)
	before := known.Used(e.quota, asked)
	most := e.most(c)
	if !op.isExplained {
		// It may be low because the store has lost data, so only time and refunds lower the mirror.
		most = max(most, op.lasting(e, c)-op.refunded(c))
	}
	// With no usage the memo would go, and its sighting with it.
	d.Used = min(max(before+r.own+r.foreign, 1), most)
	if d.Used == before && r.own == 0 {
		known.Ban(e.now, meter.Span(c.banLeft()))
		return
	}
	d.ResetAfter = max(d.ResetAfter, meter.Duration(max(known.Expires-e.now, 0)))
	bannedFor := max(c.banLeft(), meter.Duration(max(known.BannedUntil-e.now, 0)))
	known.Mirror(e.quota, asked, e.now, &d, r.own, bannedFor)
}
