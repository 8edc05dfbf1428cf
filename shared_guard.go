package weir

import (
	"context"
	"sync/atomic"
	"time"
)

// A store that is back knows nothing of what was decided while it was away.
// Until that has stopped counting, a request must pass this process's own
// record, the guard, as well as the store.

// distrusts reports whether the store may be missing something that still
// counts against the claim.
func (k *link) distrusts(c *claim) bool {
	if k.outage.Load() != nil {
		return true
	}
	recovered, marked := k.recoveredAt.Load(), k.markedUntil.Load()
	if recovered == longAgo && marked == 0 {
		return false
	}
	// The longest that a full quota, used at the moment of recovery, can count.
	now, full := steadyClock(), unusedState()
	if recovered != longAgo {
		full.charge(c.quota, recovered, max(c.quota.capacity, 1))
	}
	return now < max(full.expires, recovered+c.quota.window) || now < marked && k.onMark(OpPeek, c, 0).Banned
}

// longestShare bounds how long after an outage a node keeps to its share, or a
// moment's outage would divide a monthly quota for a month.
const longestShare = 15 * time.Minute

// divides reports whether this node must keep to its share of a distrusted claim.
func (k *link) divides() bool {
	return k.outage.Load() != nil || steadyClock() < k.recoveredAt.Load()+longestShare.Microseconds()
}

// mark distrusts the store about one key for d: a ban or a debt that the store
// has missed can outlast the window.
func (k *link) mark(c *claim, d time.Duration) {
	if span := min(toMicros(d), forever); span > toMicros(k.onMark(OpPeek, c, 0).RetryAfter) {
		raise(&k.markedUntil, steadyClock()+span)
		k.onMark(opRecord, c, span)
	}
}

func (k *link) unmark(c *claim) { k.onMark(OpReset, c, 0) }

var markQuota = PerSecond(1).quota()

// onMark works on a claim's mark. That is kept as a ban on a key of its own, so
// it expires, and counts against the budget, like any other.
func (k *link) onMark(kind OpKind, c *claim, span int64) Decision {
	mark := [...]claim{{memory: k.local, hash: max(^c.hash, 1), step: step{quota: &markQuota, clock: steadyClock(), ban: span}}}
	applyInMemory(kind, mark[:])
	return mark[0].decision
}

// guard charges the distrusted claims locally, refundably, and returns them. If
// they do not pass, it has written the refusal.
func (k *link) guard(ctx context.Context, kind OpKind, claims []claim) (guard []claim, passed bool) {
	for i := range claims {
		if c := &claims[i]; c.limiter.policy == FailLocal && k.distrusts(c) {
			guard = append(guard, c.asLocal(k.divides()))
		}
	}
	if len(guard) == 0 {
		return nil, true
	}
	offerTickets(guard)
	k.decideLocally(kind, guard)
	if !allAllowed(guard) && k.adoptResets(ctx, guard) {
		k.decideLocally(kind, guard)
	}
	if allAllowed(guard) {
		return guard, true
	}
	for i := range guard {
		// If the store too finds the key over its limit, it bans it for every node.
		if guard[i].beganBan {
			_ = k.call(ctx, OpTake, []claim{guard[i]}) // the refusal stands either way
		}
	}
	adoptLocal(claims, guard)
	return nil, false
}

// resetNotice returns the claim by which a reset is made known, through the store,
// to the guards of other nodes. To them it would look like the store's loss.
func resetNotice(c *claim) []claim {
	f := &family{name: c.limiter.name, stateName: c.limiter.stateName + ":reset", config: c.limiter.config}
	life := max(c.limiter.limit.Window, c.limiter.ban)
	if c.quota.calendar != 0 {
		life = 32 * day
	}
	f.limit = Limit{Count: MaxCount, Window: life}
	return []claim{{limiter: &Limiter{family: f, quota: f.limit.quota()}, key: c.key, step: step{cost: 1}}}
}

// adoptResets forgets the refused claims that another node has reset since this
// one last charged them, and reports whether there were any.
func (k *link) adoptResets(ctx context.Context, guard []claim) (adopted bool) {
	for i := range guard {
		c := &guard[i]
		if c.decision.Allowed {
			continue
		}
		notice := resetNotice(c)
		if k.call(ctx, OpPeek, notice) != nil {
			break
		}
		d := notice[0].decision
		if age := notice[0].limiter.limit.Window - d.ResetAfter; d.Used > 0 && toMicros(age) <= c.clock-k.local.chargedAt(c.hash) {
			decideInMemory(OpReset, []claim{*c})
			k.unmark(c)
			adopted = true
		}
	}
	return adopted
}

// refundLocally takes back local charges that the store did not confirm.
func refundLocally(guard []claim) {
	for i := range guard {
		guard[i].cost, guard[i].refund = 0, guard[i].cost
	}
	decideInMemory(OpSettle, guard)
}

// tighten lowers the store's figures to what this node will in fact admit.
func tighten(claims, guard []claim) {
	for i := range claims {
		if g, d := localFor(guard, &claims[i]), &claims[i].decision; g != nil && d.Allowed {
			d.Delay = max(d.Delay, g.decision.Delay)
			d.ResetAfter = max(d.ResetAfter, g.decision.ResetAfter)
			if g.decision.Remaining < d.Remaining {
				d.Remaining, d.RefillAfter, d.Used = g.decision.Remaining, g.decision.RefillAfter, max(d.Used, g.decision.Used)
			}
		}
	}
}

// raise sets n to at least least.
func raise(n *atomic.Int64, least int64) {
	for old := n.Load(); old < least && !n.CompareAndSwap(old, least); {
		old = n.Load()
	}
}
