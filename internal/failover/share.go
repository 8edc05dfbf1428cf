package failover

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/internal/meter"
)

const (
	// guessRetry bounds the retry time of a refusal that rests on a guess, since the
	// store may be back long before the share is.
	guessRetry = 5 * time.Second
	// maxWeight keeps a weighted cost exact.
	maxWeight = 1 << 16
)

// A guess is begun when this node must decide on a key. The entry's state then
// counts each cost weight times, as if every node admitted the same, and the store's
// own figures are set aside. It ends when the store answers for the key again, and
// has nothing more to learn.
type guess struct {
	weight int64 // 0 once it has ended
	known  meter.State
	// isShared says that the key was not using this node alone. No later answer undoes
	// it, since other nodes may have notes.
	isShared bool
	// admitted is when it last let a request through, among the link's answers.
	admitted uint64

	note      *note // the one that is being added to, or nil
	unwritten int   // the key's notes that the store has yet to confirm

	// Reservations that this node admitted have tickets with negative IDs: this one if
	// they were noted, and otherwise the next.
	ticketID int64
	written  bridge // from those to the store's
	// writtenFrom is when the first of them was issued whose cost is in the store's
	// present state. Those before it were lost to a reset or to time.
	writtenFrom int64
}

func (m *memo) isGuessing() bool { return m.guess != nil && m.guess.weight > 0 }

// beginGuess readies an entry for this node to decide on. The store was last heard
// at since, on the steady clock.
func (e entry) beginGuess(since int64) {
	if e.guess == nil {
		e.guess = &guess{ticketID: -2 * (1 + rand.Int64N(1<<50))}
	}
	g := e.guess
	wasInUse := e.state.Used(e.quota, since+e.offset) > 0
	if g.weight == 0 {
		g.known = e.state.Clone()
		g.isShared = false
		e.standIn(e.state)
	}
	g.isShared = g.isShared || e.hasForeign || !wasInUse
	g.weight = 1
	if (g.isShared || e.seen.isUnclear()) && e.limit.Policy == Local {
		g.weight = e.nodes()
	}
}

// standIn readies a mirror to take the store's place, as of the last answer.
func (e entry) standIn(mirror *meter.State) {
	mirror.StandIn(e.quota, e.timeOf(e.answered), e.seen.Sighting, e.isShared())
}

// nodes returns among how many nodes the key's limit is divided.
func (e entry) nodes() int64 {
	counted := e.limit.count.counted()
	if e.isShared() {
		counted = max(counted, 2) // there is one that is not counted yet, or is too old to count
	}
	return min(cmp.Or(int64(e.limit.Nodes), counted), maxWeight)
}

func (e entry) stopGuessing() {
	if e.isGuessing() {
		*e.state = e.guess.known
		e.guess.weight, e.guess.known = 0, meter.State{}
	}
}

// raiseGuess keeps a guess from admitting what the store's decision shows no room for.
func (e entry) raiseGuess(asked int64, d *meter.Decision) {
	known := &e.guess.known
	used := max(known.Used(e.quota, e.now), d.Used)
	e.state.Charge(e.quota, e.now, used-e.state.Used(e.quota, e.now))
	e.state.Ban(e.now, known.BannedUntil-e.now)
	if d.Remaining == 0 && !d.Banned {
		e.state.KeepUntil(e.quota, e.now, asked+meter.Span(d.RefillAfter))
	}
}

// share returns a check as a step on this node's share of an entry.
func (e entry) share(c *Check) meter.Step {
	weight := e.guess.weight
	step := meter.Step{Quota: c.Quota, Cost: c.Cost * weight, Refund: c.Refund * weight, Ban: c.Ban, Clock: e.now, State: *e.state}
	if c.Ticket.ID != 0 {
		step.Ticket.ID = e.guess.ticketID
	}
	if weight > 1 && c.Quota.Capacity > 0 {
		roundedUp := *c.Quota
		roundedUp.Capacity += weight - 1
		// Going over one node's share is not going over the limit.
		step.Quota, step.Ban = &roundedUp, 0
	}
	return step
}

// unweigh turns a decision on a share into one on the check.
func (e entry) unweigh(d meter.Decision, c *Check) meter.Decision {
	d.Limit, d.Remaining, d.Degraded = c.Quota.Capacity, d.Remaining/e.guess.weight, true
	if e.guess.weight == 1 {
		return d
	}
	known := e.guess.known.Used(c.Quota, e.now)
	d.Used = max(min(d.Used, d.Limit), known)
	if d.Never && c.Quota.CanEverHold(c.Cost) {
		d.Never, d.RetryAfter = false, guessRetry // it is too large only for the share
	}
	if !d.Banned && known+c.Cost <= d.Limit {
		d.RetryAfter = min(d.RetryAfter, guessRetry)
	}
	d.ResetAfter = max(d.ResetAfter, d.RetryAfter)
	return d
}

// applyShares carries out a take or a peek on the shares of the checks that are
// chosen. The others count as unused keys.
func (op *operation) applyShares(entryAt func(int) entry, kind meter.Kind, since int64, isChosen func(entry) bool) []meter.Step {
	// The choice is made once, since it can change with the server's state.
	steps, chosen := make([]meter.Step, len(op.checks)), make([]bool, len(op.checks))
	for i := range steps {
		e, c := entryAt(i), &op.checks[i]
		steps[i] = meter.Step{Quota: c.Quota, Cost: c.Cost, Clock: e.now, State: meter.Unused()}
		chosen[i] = isChosen(e)
		if !chosen[i] {
			continue
		}
		e.beginGuess(since)
		if c.Quota.HoldsPlaces() {
			*e.state = meter.Unused()
			e.state.Charge(c.Quota, e.now, op.link.places.heldOn(e.tableKey)*e.guess.weight)
		}
		steps[i] = e.share(c)
	}
	meter.Apply(kind, steps)
	for i := range steps {
		e, c, step := entryAt(i), &op.checks[i], &steps[i]
		if !chosen[i] {
			fits := c.Quota.CanEverHold(c.Cost)
			step.Decision = meter.Decision{Allowed: fits, Never: !fits, Degraded: true, Limit: c.Quota.Capacity, Remaining: c.Quota.Capacity}
			step.Changed = false
			continue
		}
		*e.state = step.State
		step.Decision = e.unweigh(step.Decision, c)
		if step.Changed && step.Decision.Banned {
			op.noteBan(e)
		}
	}
	return steps
}

// fallBack carries the operation out without the store.
func (op *operation) fallBack(f *failure) error {
	for i := range op.checks {
		if op.checks[i].Limit.Policy == Deny && op.kind <= meter.Peek {
			return f.err
		}
	}
	op.edit(func(entryAt func(int) entry) {
		switch op.kind {
		case meter.Settle:
			op.settleLocally(entryAt, f)
		case meter.Ban:
			op.banLocally(entryAt, f)
		default:
			op.decideLocally(entryAt, f)
		}
	})
	return nil
}

// banLocally notes even a ban that the store may have had, since it can be repeated.
func (op *operation) banLocally(entryAt func(int) entry, f *failure) {
	for i := range op.checks {
		e := entryAt(i)
		e.beginGuess(f.since)
		e.state.Ban(e.now, op.checks[i].Ban)
		op.noteBan(e)
	}
}

func (op *operation) decideLocally(entryAt func(int) entry, f *failure) {
	steps := op.applyShares(entryAt, op.kind, f.since, func(e entry) bool { return e.limit.Policy == Local })
	for i := range steps {
		e, c, step := entryAt(i), &op.checks[i], &steps[i]
		isReserved := c.Ticket.ID != 0
		c.Decision, c.Ticket = step.Decision, meter.Ticket{}
		if !step.Changed || !step.Decision.Allowed {
			continue
		}
		e.guess.admitted = op.link.answers.Add(1)
		wasNoted := op.noteCost(e, c.Taken(), f.fate)
		if isReserved {
			c.Ticket = meter.Ticket{ID: e.guess.ticketID, At: step.Ticket.At, Mark: step.Ticket.Mark, Cost: c.Taken()}
			if !wasNoted {
				c.Ticket.ID++
			}
		}
	}
	op.keepPlaces(false)
}
