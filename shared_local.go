package weir

// Under FailLocal a process notes in memory all that it admits, so that it can
// carry on from there when the store fails.

func everyClaim(claim) bool { return true }

// localClaims returns copies, for this process's own record, of the FailLocal
// claims that are wanted. If divided, they have this node's share of the limit.
func localClaims(claims []claim, wanted func(claim) bool, divided bool) []claim {
	var local []claim
	for i := range claims {
		if c := &claims[i]; c.limiter.policy == FailLocal && wanted(*c) {
			local = append(local, c.asLocal(divided))
		}
	}
	return local
}

func (c *claim) asLocal(divided bool) claim {
	local := *c
	local.ticket = c.localTicket
	if nodes := int64(c.limiter.nodes); divided && nodes > 1 {
		share := *c.quota
		share.count, share.capacity = share.count/nodes, share.capacity/nodes
		local.quota = &share
	}
	return local
}

// localFor returns the copy of c among local, or nil.
func localFor(local []claim, c *claim) *claim {
	return claimOf(local, Charge{limiter: c.limiter, key: c.key})
}

func anyDenies(claims []claim) bool {
	for i := range claims {
		if claims[i].limiter.policy == FailDeny {
			return true
		}
	}
	return false
}

// fallBack decides without the store.
func fallBack(kind OpKind, claims []claim, cause error) error {
	if anyDenies(claims) {
		return cause
	}
	for i := range claims {
		if !claims[i].quota.canEverHold(claims[i].cost) {
			kind = OpPeek
		}
	}
	local := localClaims(claims, everyClaim, true)
	if len(local) > 0 {
		decideLocally(kind, local)
	}
	adoptLocal(claims, local)
	return nil
}

func decideLocally(kind OpKind, local []claim) {
	decideInMemory(kind, local)
	for i := range local {
		// A cost too large for this node's share will fit again when the store is back.
		if c := &local[i]; c.decision.Never && c.limiter.quota.canEverHold(c.cost) {
			c.decision.Never = false
			c.decision.refuseDegraded()
		}
	}
}

// adoptLocal makes the local decisions final. A claim that has none is treated
// as that of an unused key.
func adoptLocal(claims, local []claim) {
	for i := range claims {
		c := &claims[i]
		if l := localFor(local, c); l != nil {
			c.decision, c.localTicket = l.decision, l.ticket
		} else {
			fits := c.quota.canEverHold(c.cost)
			c.decision = Decision{Allowed: fits, Never: !fits, Limit: c.quota.capacity, Remaining: c.quota.capacity}
		}
		c.decision.Degraded, c.ticket = true, Ticket{}
	}
}

// settleLocally takes back local charges that the store did not confirm.
func settleLocally(local []claim) {
	for i := range local {
		local[i].cost, local[i].refund = 0, local[i].cost
	}
	decideInMemory(OpSettle, local)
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

// noteAdmission records what the store admitted and the guard has not already.
func (k *link) noteAdmission(claims, guard []claim) {
	k.admitting.RLock()
	defer k.admitting.RUnlock()
	// If an outage began meanwhile, others may have used up the local quota.
	down := k.outage.Load() != nil
	for i := range claims {
		c := &claims[i]
		if g := localFor(guard, c); g != nil {
			c.localTicket = g.ticket
			continue
		}
		if c.limiter.policy != FailLocal {
			continue
		}
		local := [...]claim{c.asLocal(down)}
		if local[0].ban = 0; !down {
			decideInMemory(opRecord, local[:])
		} else if decideLocally(OpTake, local[:]); !local[0].decision.Allowed {
			c.decision = local[0].decision
			c.decision.Degraded = true
		}
		c.localTicket = local[0].ticket
	}
}

// noteBans records the store's bans, so that an outage does not lift them.
func noteBans(claims []claim) {
	local := localClaims(claims, func(c claim) bool { return c.decision.Banned }, false)
	for i := range local {
		c := &local[i]
		c.cost, c.ban = 0, min(toMicros(c.decision.RefillAfter), toMicros(c.limiter.ban))
	}
	if len(local) > 0 {
		decideInMemory(opRecord, local)
	}
}
