package weir

// TokenBucket and LeakyBucket are one meter, which a charge raises and time
// drains at count per window. The token bucket reads it as the tokens that are
// missing, and the leaky bucket as the queue ahead of the next request.

// markMask keeps the running sum in state.mark exact in a Redis script.
const markMask = 1<<52 - 1

// A level is whole + fraction/window, so that no part of a token is lost.
type level struct{ whole, fraction int64 }

// minus returns l − other, or zero if that is less.
func (l level) minus(q *quota, other level) level {
	l.whole -= other.whole
	if l.fraction -= other.fraction; l.fraction < 0 {
		l.whole--
		l.fraction += q.window
	}
	if l.whole < 0 {
		return level{}
	}
	return l
}

func (l level) ceil() int64 { return l.whole + min(l.fraction, 1) }

func (l level) less(other level) bool {
	return l.whole < other.whole || l.whole == other.whole && l.fraction < other.fraction
}

func drainedIn(q *quota, span int64) level {
	whole, fraction := mulAddDiv(span, q.count, 0, q.window)
	return level{whole, fraction}
}

func (s *state) bucketLevel(q *quota, now int64) level {
	return level{s.total, s.rest}.minus(q, drainedIn(q, now-s.at))
}

func (s *state) bucketFallsTo(q *quota, target int64) int64 {
	span, remainder := mulAddDiv(s.total-target, q.window, s.rest, q.count)
	return s.at + min(span+min(remainder, 1), forever)
}

func (s *state) bucketCharge(q *quota, now, cost int64) {
	l := s.bucketLevel(q, now)
	s.at, s.total, s.rest = now, l.whole+cost, l.fraction
	s.expires = s.bucketFallsTo(q, 0)
	if s.id != 0 {
		s.mark = (s.mark + cost) & markMask
	}
}

// bucketRefund lowers the level as of the latest charge. Tokens that time has
// already returned are not returned again, or a late refund would let a second
// burst follow the first.
func (s *state) bucketRefund(q *quota, t Ticket, n int64) {
	current := level{s.total, s.rest}
	chargedSince := (s.mark - t.Mark) & markMask
	if q.algorithm == LeakyBucket {
		if chargedSince != 0 {
			return // the turns after it have been given out
		}
		s.mark = (s.mark - n) & markMask
	}
	// Two lower bounds on how much of the ticket's cost has not drained.
	owed := current.minus(q, level{whole: chargedSince})
	if own := (level{whole: t.Cost}).minus(q, drainedIn(q, max(s.at-t.At, 0))); owed.less(own) {
		owed = own
	}
	if owed.whole >= n {
		owed = level{whole: n}
	}
	current = current.minus(q, owed)
	s.total, s.rest = current.whole, current.fraction
	s.expires = min(s.bucketFallsTo(q, 0), s.expires)
}
