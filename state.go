package weir

// state is what is known of one key under one limit. It has no clock, lock or
// I/O, and a refusal or a peek never changes its usage.
//
// Every algorithm answers the same four questions, each in its own file: how
// much is used, how long until that falls to a target, and what a charge and a
// refund do. All of a Decision follows from the first two.
type state struct {
	at          int64 // time of the latest charge; a clock that is behind it counts as at it
	expires     int64 // when the usage has all gone
	bannedUntil int64

	//	            total                    rest
	//	rolling     running sum of costs     the part of it that has been dropped
	//	counter     cost in at's window      cost in the window before
	//	fixed       cost in the window       0
	//	buckets     whole tokens missing     further fraction, over the window
	total, rest int64
	older       queue // rolling: the entries before the newest

	// id is set by the first reservation and goes with the usage, so a ticket
	// from before a reset, an expiry or an eviction refunds nothing.
	id   int64
	mark int64 // buckets: running sum of costs since id was set
}

// maxUsed caps debt, at a size that keeps every sum exact.
const maxUsed = 4 * MaxCount

func unusedState() state { return state{at: longAgo, expires: longAgo, bannedUntil: longAgo} }

// lifetime returns when the state stops affecting decisions.
func (s *state) lifetime() int64 { return max(s.expires, s.bannedUntil) }

// used returns the cost that counts at the given clock reading.
func (s *state) used(q *quota, clock int64) int64 {
	now := max(clock, s.at)
	switch {
	case now >= s.expires:
		return 0
	case q.algorithm <= SlidingLog:
		return s.rollingUsed(q, now)
	case q.algorithm == SlidingCounter:
		return s.counterUsed(q, now)
	case q.algorithm == FixedWindow:
		return s.total
	}
	return s.bucketLevel(q, now).ceil()
}

// fallsTo returns when usage, which is above target at now, will be at most target.
func (s *state) fallsTo(q *quota, now, target int64) int64 {
	switch {
	case q.algorithm.isBucket():
		// The expiry comes first only if the count was lowered since the last charge.
		return min(s.bucketFallsTo(q, target), s.expires)
	case target == 0 || q.algorithm == FixedWindow:
		return s.expires
	case q.algorithm == SlidingCounter:
		return s.counterFallsTo(q, now, target)
	}
	return s.rollingFallsTo(q, target)
}

// charge adds a positive cost, whether or not it fits.
func (s *state) charge(q *quota, clock, cost int64) {
	now := max(clock, s.at)
	if now >= s.expires {
		*s = state{at: now, expires: now, bannedUntil: s.bannedUntil}
	}
	switch q.algorithm {
	case Rolling, SlidingLog:
		s.rollingCharge(q, now, cost)
	case SlidingCounter:
		s.counterCharge(q, now, cost)
	case FixedWindow:
		s.fixedCharge(q, now, cost)
	case TokenBucket, LeakyBucket:
		s.bucketCharge(q, now, cost)
	}
	s.at = now
}

// refund gives back up to n of the ticket's cost, from where it was charged.
func (s *state) refund(q *quota, t Ticket, n int64) {
	switch q.algorithm {
	case Rolling, SlidingLog:
		s.rollingRefund(q, t, n)
	case SlidingCounter:
		s.counterRefund(q, t, n)
	case FixedWindow:
		s.fixedRefund(n)
	case TokenBucket, LeakyBucket:
		s.bucketRefund(q, t, n)
	}
}

// fits reports whether cost would be admitted on top of used.
func (s *state) fits(q *quota, clock, used, cost int64) bool {
	return cost <= q.capacity-used && q.capacity > 0 && !s.banned(clock)
}

func (s *state) banned(clock int64) bool { return max(clock, s.at) < s.bannedUntil }

// admit charges a positive cost that fits, and writes the decision.
func (s *state) admit(q *quota, clock, used, cost int64, d *Decision) {
	s.promise(q, clock, used, d)
	s.charge(q, clock, cost)
	used += cost
	d.Limit, d.Used, d.Remaining = q.capacity, used, q.capacity-used
	d.RefillAfter = toDuration(s.fallsTo(q, s.at, used-1) - clock)
	d.ResetAfter = toDuration(s.expires - clock)
}

// promise writes that a cost fits, and when its turn would be.
func (s *state) promise(q *quota, clock, used int64, d *Decision) {
	d.Allowed = true
	if q.algorithm == LeakyBucket && used > 0 {
		d.Delay = toDuration(s.fallsTo(q, max(clock, s.at), 0) - clock)
	}
}

// refuse writes the decision for a cost that does not fit.
func (s *state) refuse(q *quota, clock, used, cost int64, d *Decision) {
	s.describe(q, clock, used, d)
	switch {
	case !q.canEverHold(cost):
		d.Never = true
	case cost == 1:
		d.RetryAfter = d.RefillAfter
	default:
		d.RetryAfter = toDuration(s.readyAt(q, clock, used, q.capacity-cost) - clock)
	}
}

// describe writes the figures that every decision has.
func (s *state) describe(q *quota, clock, used int64, d *Decision) {
	d.Limit, d.Used, d.Banned = q.capacity, used, s.banned(clock)
	if !d.Banned {
		d.Remaining = max(q.capacity-used, 0)
	}
	if d.Remaining < q.capacity {
		d.RefillAfter = toDuration(s.readyAt(q, clock, used, q.capacity-d.Remaining-1) - clock)
	}
	if used > 0 && !q.algorithm.isBucket() {
		d.ResetAfter = toDuration(s.lifetime() - clock)
	} else {
		d.ResetAfter = toDuration(s.readyAt(q, clock, used, 0) - clock)
	}
}

// readyAt returns when any ban is over and usage is at most target.
func (s *state) readyAt(q *quota, clock, used, target int64) int64 {
	ready := clock
	if used > target {
		ready = s.fallsTo(q, max(clock, s.at), target)
	}
	if s.banned(clock) {
		ready = max(ready, s.bannedUntil)
	}
	return ready
}
