package meter

import "time"

// A state can mirror one that is kept elsewhere, from nothing but the decisions
// made on that one. A decision gives how much is used but not when, so the mirror
// dates what it learns as late as can be, and forgets the oldest first.

// Mirror makes the state agree with a decision that was asked for at one clock
// reading and arrived at another. Of d.Used, the last own were charged by that
// decision itself. Any ban has bannedFor left.
func (s *State) Mirror(q *Quota, asked, arrived int64, d *Decision, own int64, bannedFor time.Duration) {
	s.BannedUntil = LongAgo
	before := max(d.Used-own, 0)
	s.lowerTo(q, asked, before)
	if q.Algorithm.IsLog() && own == 0 && !d.Banned && latestCharge(q, asked, d) > s.At {
		s.lowerTo(q, asked, max(before-1, 0)) // some cost is newer than any that is known
	}
	lack := before - s.Used(q, asked)
	if lack > 0 {
		s.remember(q, latestCharge(q, arrived, d), lack)
	}
	s.remember(q, arrived, d.Used-before)

	switch {
	case d.Used == 0:
		*s = Unused()
	case d.Banned && d.ResetAfter <= bannedFor:
		// Its times are all the ban's.
	case q.Algorithm == FixedWindow:
		// The window ends by this clock too, unless the other differs by more than the wait.
		s.Expires = min(q.WindowEnd(asked+Span(d.ResetAfter)-1), arrived+Span(d.ResetAfter))
	case q.Algorithm.IsBucket():
		s.drainIn(q, arrived, d)
	}
	s.Ban(arrived, Span(bannedFor))
}

// lingering returns the quota with a window for which the original may count a cost.
// Its slots begin at other times than the mirror's, so it may have merged any.
func (q *Quota) lingering() Quota {
	longer := *q
	if q.Algorithm == Rolling && q.Count > slots {
		longer.Window += q.Window/slots + 1
	}
	return longer
}

// Lingering returns the cost that has expired in a mirror, but that the original may still count.
func (s *State) Lingering(q *Quota, clock int64) int64 {
	longer := q.lingering()
	return s.Used(&longer, clock) - s.Used(q, clock)
}

// remember is Charge, but drops no entry that is lingering.
func (s *State) remember(q *Quota, clock, cost int64) {
	if cost <= 0 {
		return
	}
	longer := q.lingering()
	s.Charge(&longer, clock, cost)
	if longer.Window > q.Window {
		s.Expires = s.At + q.Window
	}
}

// drainIn sets a bucket's level by the time that it takes to drain, where that
// tells more than d.Used, which is rounded up.
func (s *State) drainIn(q *Quota, arrived int64, d *Decision) {
	span := Span(d.ResetAfter)
	exact := drainedIn(q, span)
	if exact.ceil() == d.Used {
		s.At, s.Expires = arrived, arrived+span
		s.Total, s.Rest = exact.whole, exact.fraction
	}
}

// latestCharge returns a time no earlier than the latest charge behind a decision.
func latestCharge(q *Quota, arrived int64, d *Decision) int64 {
	if q.Algorithm.IsLog() {
		return min(arrived+Span(d.ResetAfter)-q.Window, arrived)
	}
	return arrived
}

// lowerTo forgets the oldest usage, until at most target is left.
func (s *State) lowerTo(q *Quota, clock, target int64) {
	excess := s.Used(q, clock) - target
	switch {
	case excess <= 0:
	case target == 0:
		*s = Unused()
	case q.Algorithm.IsLog():
		s.dropEntries(s.firstReaching(s.Total - target + 1))
		s.Older.lower(0, s.Total-target)
		s.Total = target
	default:
		now := max(clock, s.At)
		*s = Unused()
		s.charge(q, now, target)
	}
}

// KeepUntil moves a log's older entries that count at the clock reading forward, so
// that none expires before the given time, or before the newest does.
func (s *State) KeepUntil(q *Quota, clock, until int64) {
	if !q.Algorithm.IsLog() {
		return
	}
	s.dropEntries(s.firstAfter(clock - q.Window))
	t := until - q.Window
	for s.oldestAt() < t && s.Older.len() > 0 {
		if s.entryAt(1) <= t {
			s.mergeIntoNext(0)
		} else {
			s.Older.setTime(0, t)
			s.noteOldest()
		}
	}
}

// A Sighting is what a decision showed. A mirror may have less, while it is not known
// whose the rest is.
type Sighting struct{ Asked, Used, RefillAt int64 }

// SightingOf returns what was shown by a decision that was asked for at a clock reading.
func SightingOf(asked int64, d *Decision, bannedFor time.Duration) Sighting {
	if d.Banned && d.ResetAfter <= bannedFor {
		return Sighting{asked, d.Used, asked} // its times are all the ban's
	}
	return Sighting{asked, d.Used, asked + Span(d.RefillAfter)}
}

// StandIn readies a mirror to decide in place of the original, which was last heard at
// the clock reading. Unless isShared, each cost comes to the mirror's owner, who dates it.
func (s *State) StandIn(q *Quota, clock int64, seen Sighting, isShared bool) {
	s.KeepUntil(q, clock, seen.RefillAt)
	lack, at := seen.Used-s.Used(q, clock), seen.Asked
	switch {
	case q.Algorithm.IsLog() && isShared:
		at = clock
	case q.Algorithm.IsLog():
		at = seen.RefillAt - q.Window
	}
	if lack > 0 {
		s.Add(q, clock, []Use{{Duration(max(clock-at, 0)), lack}})
	}
	if isShared {
		s.assumeLatest(q, clock)
	}
	s.alignEnd(q, clock)
}

// alignEnd has a fixed window that ends early, because the original's clock is ahead, end
// by this clock. The rest of it would otherwise be a window of its own.
func (s *State) alignEnd(q *Quota, clock int64) {
	if q.Algorithm != FixedWindow || s.Used(q, clock) == 0 {
		return
	}
	end := q.WindowEnd(s.Expires - 1)
	isNearest := q.WindowEnd(2*s.Expires-end-1) == end
	if isNearest {
		s.Expires = end
	}
}

// assumeLatest moves all of a mirrored log's usage but the first unit to the time of
// its latest charge. That is all that the decisions prove: a new cost that replaced an
// expired one leaves no trace in how much is used.
func (s *State) assumeLatest(q *Quota, clock int64) {
	used := s.Used(q, clock)
	if !q.Algorithm.IsLog() || used < 2 {
		return
	}
	oldest, latest := s.entryAt(s.firstAfter(max(clock, s.At)-q.Window)), s.At
	*s = State{At: LongAgo, Expires: LongAgo, BannedUntil: s.BannedUntil}
	s.charge(q, oldest, 1)
	s.charge(q, latest, used-1)
}

// UnknownMark returns a Mark for a ticket whose own is not known. It is so far
// behind mark that a refund assumes the least.
func UnknownMark(mark int64) int64 { return (mark + markMask/2) & markMask }
