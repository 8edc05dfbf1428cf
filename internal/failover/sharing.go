package failover

import (
	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/meter"
)

// isShared reports whether the key is taken to be in use through other nodes.
func (m *memo) isShared() bool { return m.hasForeign || m.seen.isUnclear() }

func (e entry) judgeForeign(c *Check, r reckoning) {
	switch {
	case r.foreign > 0:
		// At least a window, since a bucket is often empty between a busy client's requests.
		e.hasForeign, e.foreignUntil = true, max(e.known().Expires, e.now+e.quota.Window)
	case e.now >= e.foreignUntil && c.prior.used > 0: // a first use shows nothing
		e.hasForeign = false
	}
}

// A sighting is the latest answer, or the highest of those that may be.
type sighting struct {
	meter.Sighting
	unsure  int64 // the part that is not in the mirror
	answers uint64
}

// isUnclear reports whether so much is unaccounted for that the key may be spread evenly.
// In a flood, the calls on their way could explain any usage.
func (s *sighting) isUnclear() bool { return s.unsure > 0 && 3*s.unsure >= s.Used }

// updateSighting takes in an answer that has just been believed.
func (op *operation) updateSighting(e entry, c *Check, r reckoning) {
	next := sighting{meter.SightingOf(e.timeOf(op.sent), &c.Decision, c.banLeft()), r.unsure, e.answered.answers}
	last := &e.seen
	last.Used -= op.refunded(c)
	mayBeOlder := last.answers > op.sent.answers
	if mayBeOlder {
		next.RefillAt = max(next.RefillAt, last.RefillAt)
		last.RefillAt = next.RefillAt
	}
	if !mayBeOlder || next.Used >= last.Used {
		*last = next
		return
	}
	last.unsure = max(last.unsure-r.own-r.foreign, 0)
}

// IsUsedElsewhere reports whether the key's usage was seen to come through other nodes.
func IsUsedElsewhere(key memory.Key) (isUsed bool) {
	key.Look(func(r *memory.Record) { isUsed = r.Attachment.(*memo).isShared() })
	return isUsed
}
