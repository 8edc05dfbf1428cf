package failover

import (
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/meter"
)

// hear takes in the store's answer, and holds it to this node's share if the store
// may be missing something.
func (op *operation) hear() {
	arrived := clock.Steady()
	isAmiss := false
	op.edit(func(entryAt func(int) entry) {
		for i := range op.checks {
			isAmiss = isAmiss || op.isAmiss(entryAt(i), &op.checks[i])
		}
		if !isAmiss {
			op.takeIn(entryAt, true)
		}
	})
	if isAmiss {
		isChecked := op.checkMarker(arrived) == nil
		op.isExplained = isChecked && !op.isCatchingUp()
		op.edit(func(entryAt func(int) entry) { op.takeIn(entryAt, isChecked) })
	}
}

// charged returns what the store has charged a check by its answer.
func (op *operation) charged(c *Check) int64 {
	switch {
	case op.kind == meter.Settle:
		return c.Cost
	case op.kind == meter.Take && op.isAllowed():
		return c.Taken()
	}
	return 0
}

// refunded returns the most that the store has given back to a check by its answer.
func (op *operation) refunded(c *Check) int64 {
	if op.kind == meter.Settle {
		return c.Refund
	}
	return 0
}

// lagAllowance, in microseconds, is how far a memo may lag behind the store.
const lagAllowance = 100_000

// lasting returns the known usage that time cannot have taken from an answer.
func (op *operation) lasting(e entry, c *Check) int64 {
	known, asked := e.known(), e.timeOf(op.sent)
	isSameWindow := c.Quota.Algorithm == meter.FixedWindow && asked+meter.Span(c.Decision.ResetAfter) <= known.Expires
	if isSameWindow {
		return known.Used(c.Quota, asked)
	}
	return known.Used(c.Quota, e.now+lagAllowance)
}

// isAmiss reports whether an answer shows less than time explains. The key was then
// reset or refunded through another node, or else the store has lost it.
func (op *operation) isAmiss(e entry, c *Check) bool {
	if op.isLost(e.memo) {
		return false
	}
	if e.known().IsBanned(e.now+lagAllowance) && !c.Decision.Banned {
		return true
	}
	before := c.Decision.Used - op.charged(c) + op.refunded(c)
	expected := op.lasting(e, c)
	// Others' costs in a window are dated only roughly, and some may have expired.
	mayHaveExpired := c.Quota.Algorithm < meter.FixedWindow && e.now-e.offset >= e.steadyUntil
	// An overtaken answer may well be lower. But it cannot be passed over, since on a busy key all are.
	if mayHaveExpired || op.isOvertaken(e.memo) {
		expected -= expected / 2
	}
	return before < expected
}

// isOvertaken reports whether another answer arrived while this one was on its way,
// and so may be the newer.
func (op *operation) isOvertaken(m *memo) bool {
	return m.answered.answers > op.sent.answers || op.isForestalled(m)
}

// isForestalled reports whether this node admitted a request by itself while the answer
// was on its way, and so may have given the same room away.
func (op *operation) isForestalled(m *memo) bool {
	return m.isGuessing() && m.guess.admitted > op.sent.answers
}

// isLost reports whether the store had forgotten the memo's usage when it answered.
func (op *operation) isLost(m *memo) bool {
	l := op.marker.loss.Load()
	return l != nil && l.covers(m) && (m.restored < l.noticed || m.restored > op.sent.answers)
}

// covers reports whether the memo's latest answer is among what was lost.
func (l *loss) covers(m *memo) bool {
	return m.answered.answers > 0 && m.answered.answers < l.noticed && m.answered.steady >= l.from
}

// takeIn brings the memos up to date. Unless mayLower, it takes them only upwards.
func (op *operation) takeIn(entryAt func(int) entry, mayLower bool) {
	var shares []meter.Step
	if op.isAnyHeld(entryAt) {
		shares = op.holdToShares(entryAt)
	}
	for i := range op.checks {
		e, c := entryAt(i), &op.checks[i]
		if !c.hasFigures() || c.Quota.HoldsPlaces() {
			continue
		}
		if !op.isHeld(e) {
			e.stopGuessing()
		}
		own := op.charged(c)
		isLost := op.isLost(e.memo)
		if isLost {
			e.standIn(e.known())
		}
		if isLost && isLower(e, c, own) {
			op.restore(e.memo)
			if op.kind == meter.Settle || areAllowed(shares) {
				op.keepHidden(e, c, own)
			}
			continue
		}
		op.refundInPlace(e, c, own)
		op.believe(e, c, own, mayLower)
		if op.kind == meter.Take && own > 0 && c.Ticket.ID != 0 {
			e.reserved = bridge{c.Ticket.ID, c.Ticket.At, e.timeOf(op.sent)}
		}
	}
	if shares != nil && op.kind <= meter.Peek {
		op.overrule(entryAt, shares)
	}
}

// hidden returns how much of a charge restoring its key will hide: the part that the
// store counted below the memo.
func (op *operation) hidden(e entry, c *Check, own int64) int64 {
	if !op.isLost(e.memo) {
		return 0
	}
	before := c.Decision.Used - own
	return min(max(e.known().Used(c.Quota, e.now)-before, 0), own)
}

// keepHidden notes that part, since the memos of other nodes lack it.
func (op *operation) keepHidden(e entry, c *Check, own int64) {
	hidden := op.hidden(e, c, own)
	e.beginGuess(op.troubledSince())
	op.noteCost(e, hidden, missed)
	e.chargeKnown(own - hidden)
}

func isLower(e entry, c *Check, own int64) bool {
	known := e.known()
	return c.Decision.Used-own < known.Used(c.Quota, e.now) || known.IsBanned(e.now) && !c.Decision.Banned
}
