package weir

// Under FailLocal a process notes in memory all that it admits, so that it can
// carry on from there when the store fails.

// localClaims returns copies of the FailLocal claims, for this process's own
// record, each with this node's share of the limit.
func localClaims(claims []claim) (local []claim) {
	for i := range claims {
		if c := &claims[i]; c.limiter.policy == FailLocal {
			local = append(local, c.asLocal(true))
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
		if share.algorithm.isBucket() {
			share.count = max(share.count, 1) // or it would never drain
		}
		// Going over one node's share is not going over the limit.
		local.quota, local.ban = &share, 0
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
func (k *link) fallBack(kind OpKind, claims []claim, cause error) error {
	if anyDenies(claims) {
		return cause
	}
	for i := range claims {
		if !claims[i].quota.canEverHold(claims[i].cost) {
			kind = OpPeek
		}
	}
	local := localClaims(claims)
	if len(local) > 0 {
		k.decideLocally(kind, local)
	}
	if kind == OpTake && k.outage.Load() == nil {
		for i := range local {
			k.mark(&local[i], local[i].decision.ResetAfter) // no recovery will follow
		}
	}
	adoptLocal(claims, local)
	return nil
}

func (k *link) decideLocally(kind OpKind, local []claim) {
	decideInMemory(kind, local)
	for i := range local {
		c := &local[i]
		if c.beganBan {
			k.mark(c, c.decision.RetryAfter)
		}
		// A cost too large for this node's share is not too large for the limit.
		if c.decision.Never && c.limiter.quota.canEverHold(c.cost) {
			c.decision.Never = false
			c.decision.refuseDegraded()
		}
		// What only the share refuses may pass once the share ends.
		if d := &c.decision; !d.Banned && c.cost <= c.limiter.quota.capacity-d.Used {
			d.RetryAfter = min(d.RetryAfter, longestShare)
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

// correctLocally settles or resets this process's own record.
func (k *link) correctLocally(kind OpKind, claims []claim, storeMissedIt bool) {
	for i := range claims {
		c := &claims[i]
		if c.limiter.policy != FailLocal {
			continue
		}
		local := [...]claim{c.asLocal(storeMissedIt || k.distrusts(c) && k.divides())}
		decideInMemory(kind, local[:])
		if kind == OpReset {
			k.unmark(c)
		} else if storeMissedIt && c.cost > 0 {
			decideInMemory(OpPeek, local[:])
			k.mark(c, local[0].decision.ResetAfter) // a debt can outlast the recovery
		}
	}
}

// noteAdmission records what the store admitted and the guard has not already.
func (k *link) noteAdmission(claims, guard []claim) {
	k.admitting.RLock()
	defer k.admitting.RUnlock()
	for i := range claims {
		c := &claims[i]
		if g := localFor(guard, c); g != nil {
			c.localTicket = g.ticket
			continue
		}
		if c.limiter.policy != FailLocal {
			continue
		}
		// If an outage began meanwhile, others may have used up the local quota.
		late := k.distrusts(c)
		local := [...]claim{c.asLocal(late && k.divides())}
		if local[0].ban = 0; !late {
			decideInMemory(opRecord, local[:])
		} else if k.decideLocally(OpTake, local[:]); !local[0].decision.Allowed {
			c.decision = local[0].decision
			c.decision.Degraded = true
		}
		c.localTicket = local[0].ticket
	}
}

// noteBans records the store's bans, so that an outage does not lift them.
func noteBans(claims []claim) {
	for i := range claims {
		if c := &claims[i]; c.decision.Banned && c.limiter.policy == FailLocal {
			local := [...]claim{c.asLocal(false)}
			local[0].cost, local[0].ban = 0, toMicros(min(c.decision.RefillAfter, c.limiter.ban))
			decideInMemory(opRecord, local[:])
		}
	}
}
