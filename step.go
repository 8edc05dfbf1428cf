package weir

// A step is one limit's part in an operation. Whoever holds the states calls
// measure on every step, and then finish on every step.
type step struct {
	quota  *quota
	clock  int64
	cost   int64
	refund int64
	ban    int64
	ticket Ticket

	used     int64
	fits     bool
	beganBan bool
	decision Decision
}

// opRecord is an OpTake that always fits. It notes in memory what a shared
// store has admitted, and never reaches a Store.
const opRecord = OpReset + 1

// measure reports whether the cost fits. It changes no state.
func (p *step) measure(kind OpKind, s *state) bool {
	p.used = s.used(p.quota, p.clock)
	p.fits = kind == opRecord && p.used+p.cost <= maxUsed || s.fits(p.quota, p.clock, p.used, p.cost)
	return p.fits
}

// adds reports whether finish will put a cost or a ban into the state.
func (p *step) adds(kind OpKind, allFit bool, s *state) bool {
	switch kind {
	case OpTake, opRecord:
		return allFit && p.cost > 0 || p.startsBan(kind, s)
	case OpSettle:
		return p.cost > 0
	default:
		return false
	}
}

func (p *step) startsBan(kind OpKind, s *state) bool {
	return p.ban > 0 && (kind == opRecord || !p.fits && p.quota.canEverHold(p.cost) && !s.banned(p.clock))
}

// finish carries the step out, and reports whether the state changed.
func (p *step) finish(kind OpKind, allFit bool, s *state) (changed bool) {
	p.decision, p.beganBan = Decision{}, false
	switch {
	case kind == OpTake && allFit && p.ticket.ID == 0 && s.admitBusy(p.quota, p.clock, p.cost, &p.decision):
		return true
	case kind == OpReset:
		*s = unusedState()
		return true
	case kind == OpSettle:
		return p.settle(s)
	case kind != OpPeek && p.startsBan(kind, s):
		s.bannedUntil = max(p.clock, s.at) + p.ban
		p.beganBan, changed = true, true
	}
	switch {
	case !p.fits:
		s.refuse(p.quota, p.clock, p.used, p.cost, &p.decision)
	case kind == OpPeek || !allFit || p.cost == 0:
		s.promise(p.quota, p.clock, p.used, &p.decision)
		s.describe(p.quota, p.clock, p.used, &p.decision)
	default:
		s.admit(p.quota, p.clock, p.used, p.cost, &p.decision)
		p.issueTicket(s)
		changed = true
	}
	return changed
}

func (p *step) issueTicket(s *state) {
	if p.ticket.ID == 0 {
		return
	}
	if s.id == 0 {
		s.id = p.ticket.ID
	}
	p.ticket = Ticket{ID: s.id, At: s.at, Mark: s.mark, Cost: p.cost}
}

func (p *step) settle(s *state) (changed bool) {
	if p.refund > 0 && p.used > 0 && s.id != 0 && p.ticket.ID == s.id {
		s.refund(p.quota, p.ticket, p.refund)
		changed = true
	}
	if cost := min(p.cost, maxUsed-s.used(p.quota, p.clock)); cost > 0 {
		s.charge(p.quota, p.clock, cost)
		changed = true
	}
	if changed && s.lifetime() <= max(p.clock, s.at) {
		*s = unusedState()
	}
	return changed
}
