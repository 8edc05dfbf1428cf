package weir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
)

// A claim is all that one call asks of one state, on its way to a store.
type claim struct {
	step
	limiter *Limiter
	key     string
	memory  *MemoryStore
	hash    uint64

	partition   int
	localTicket Ticket // beside a shared store, the ticket of this process's own record
	evicted     int64
}

// claimAll checks the charges and appends one claim for each state, with those
// that a store can decide together next to each other.
func claimAll(claims []claim, charges []Charge) ([]claim, error) {
	if len(charges) == 0 || len(charges) > MaxCharges {
		return nil, fmt.Errorf("weir: %d charges in one call: give 1 to %d", len(charges), MaxCharges)
	}
	shared := false
	for _, charge := range charges {
		l := charge.limiter
		if l == nil {
			return nil, errors.New("weir: a charge has no limiter: make it with Limiter.Charge")
		}
		if l.err != nil || charge.cost < 0 {
			return nil, fmt.Errorf("weir: limiter %q: %w", l.name, cmp.Or(l.err, validateCost(charge.cost)))
		}
		c := claimOf(claims, charge)
		if c == nil {
			claims = append(claims, claim{})
			c = &claims[len(claims)-1]
			c.limiter, c.key, c.memory, c.hash = l, charge.key, l.memory, hashKey(l.nameHash, charge.key)
		}
		if q, held := &l.quota, &c.limiter.quota; q.capacity < held.capacity || q.capacity == held.capacity && q.count < held.count {
			c.limiter = l
		}
		c.quota = &c.limiter.quota
		// Any cost above MaxCount is refused alike, and this keeps sums exact.
		c.cost = min(c.cost+min(charge.cost, MaxCount+1), MaxCount+1)
		c.ban = max(c.ban, toMicros(l.ban))
		shared = shared || l.link != nil
	}
	if shared && len(claims) > 1 {
		for i := range claims {
			if k := claims[i].limiter.link; k != nil && k.partitioner != nil {
				claims[i].partition = k.partitioner.Partition(claims[i].key)
			}
		}
		slices.SortStableFunc(claims, func(a, b claim) int { return compareGroups(&a, &b) })
	}
	return claims, nil
}

func claimOf(claims []claim, charge Charge) *claim {
	for i := range claims {
		if claims[i].isFor(charge) {
			return &claims[i]
		}
	}
	return nil
}

func (c *claim) isFor(charge Charge) bool {
	return c.limiter.nameHash == charge.limiter.nameHash && c.memory == charge.limiter.memory && c.key == charge.key
}

// compareGroups is 0 for claims that one atomic operation can decide. Those in
// memory come first, since a refusal there saves a round trip.
func compareGroups(a, b *claim) int {
	if a.limiter.link == b.limiter.link {
		return cmp.Compare(a.partition, b.partition)
	}
	return cmp.Compare(a.limiter.link.order(), b.limiter.link.order())
}

// offerTickets asks that the claims be refundable.
func offerTickets(claims []claim) {
	for i := range claims {
		c := &claims[i]
		c.ticket = newTicket()
		c.localTicket = c.ticket
	}
}

func newTicket() Ticket { return Ticket{ID: 1 + rand.Int64N(1<<52)} }

func allAllowed(claims []claim) bool {
	for i := range claims {
		if !claims[i].decision.Allowed {
			return false
		}
	}
	return true
}

// decide carries out one operation on the claims, wherever their states are.
// Only a settlement goes ahead after its context has ended.
func decide(ctx context.Context, kind OpKind, claims []claim) error {
	if err := ctx.Err(); err != nil && kind != OpSettle {
		return err
	}
	if compareGroups(&claims[0], &claims[len(claims)-1]) == 0 {
		return decideGroup(ctx, kind, claims)
	}
	return decideInTurn(ctx, kind, claims, len(claims))
}

// decideInTurn decides one group of at most groupSize claims at a time, and
// refunds the earlier groups if a later one refuses.
func decideInTurn(ctx context.Context, kind OpKind, claims []claim, groupSize int) error {
	if kind == OpTake && claims[0].ticket.ID == 0 {
		offerTickets(claims)
	}
	var failure error
	for start, end := 0, 0; start < len(claims); start = end {
		for end < min(len(claims), start+groupSize) && compareGroups(&claims[start], &claims[end]) == 0 {
			end++
		}
		failure = errors.Join(failure, decideGroup(ctx, kind, claims[start:end]))
		if kind == OpTake && (failure != nil || !allAllowed(claims[start:end])) {
			undo(ctx, claims[:start])
			kind = OpPeek // the rest may have longer retry times
		}
		if kind == OpPeek && failure != nil {
			break
		}
	}
	return failure
}

func decideGroup(ctx context.Context, kind OpKind, claims []claim) error {
	if k := claims[0].limiter.link; k != nil {
		return k.decide(ctx, kind, claims)
	}
	decideInMemory(kind, claims)
	return nil
}

func decideInMemory(kind OpKind, claims []claim) {
	for i := range claims {
		c := &claims[i]
		if i > 0 && c.sharesClock(&claims[i-1]) {
			c.clock = claims[i-1].clock
		} else {
			c.clock = c.limiter.now()
		}
	}
	applyInMemory(kind, claims)
	for i := range claims {
		if c := &claims[i]; c.evicted > 0 {
			c.limiter.emit(Event{Kind: EventEviction, Count: c.evicted})
			c.evicted = 0
		}
	}
}

func (c *claim) sharesClock(other *claim) bool {
	return c.limiter.clock == nil && other.limiter.clock == nil &&
		c.quota.algorithm.isAligned() == other.quota.algorithm.isAligned()
}

// undo refunds claims that were charged before another was refused.
func undo(ctx context.Context, claims []claim) {
	if len(claims) == 0 {
		return
	}
	refunds := slices.Clone(claims)
	for i := range claims {
		refunds[i].cost, refunds[i].refund = 0, claims[i].cost
		claims[i].decision.Used -= claims[i].cost
		claims[i].decision.Remaining += claims[i].cost
	}
	// A refund that fails leaves the key charged, which errs strict.
	_ = decide(ctx, OpSettle, refunds)
	for i := range claims {
		claims[i].limiter.lines.wake(claims[i].key)
	}
}

// report tells the observers how a call that charges has ended.
func report(claims []claim, err error) {
	admitted := allAllowed(claims)
	for i := range claims {
		switch c := &claims[i]; {
		case c.limiter.observer == nil:
		case err != nil:
			c.limiter.emit(Event{Kind: EventDecision, Key: c.key, Err: err})
		case admitted || !c.decision.Allowed:
			c.limiter.emit(Event{Kind: EventDecision, Key: c.key, Decision: c.decision})
		}
	}
}
