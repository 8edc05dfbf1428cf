package weir

import (
	"context"
	"slices"
)

// MaxCharges is the most charges that one call can make.
const MaxCharges = 1024

// A Charge is a cost to one key of one limiter; see [Limiter.Charge].
type Charge struct {
	limiter *Limiter
	key     string
	cost    int64
}

// Charge names a cost of n to key, for [AllowAll] and its like. By itself it
// charges nothing.
func (l *Limiter) Charge(key string, n int64) Charge { return Charge{l, key, n} }

// A Verdict is the answer to several charges at once.
type Verdict struct {
	// Decision is that of the tightest limit: the one that refused for longest or,
	// if all admitted, the one with least remaining. Its Delay is the longest of
	// any, and it is Degraded if any is.
	Decision
	Limiter *Limiter // the tightest limit
	Index   int      // which of the charges that is

	// Each has a decision for every charge. In a refusal, those that would have
	// fitted are Allowed, but were not charged.
	Each []Decision
}

// AllowAll makes every charge, if all of them fit, and otherwise none. Charges
// to the same state add up.
//
// It is atomic for limiters in memory, and for limiters on one shared store.
// Across stores or Redis Cluster slots it charges in turn and refunds on a
// refusal, which may refuse too much for a moment but never admits too much.
func AllowAll(ctx context.Context, charges ...Charge) (Verdict, error) {
	return judge(ctx, OpTake, charges)
}

// PeekAll reports what [AllowAll] would decide, and charges nothing.
func PeekAll(ctx context.Context, charges ...Charge) (Verdict, error) {
	return judge(ctx, OpPeek, charges)
}

func judge(ctx context.Context, kind OpKind, charges []Charge) (v Verdict, err error) {
	claims, err := run(ctx, kind, make([]claim, 0, usualClaims), charges)
	if err == nil {
		v.fill(charges, claims)
	}
	return v, err
}

// run carries out one operation, and appends its claims with their results.
func run(ctx context.Context, kind OpKind, claims []claim, charges []Charge) ([]claim, error) {
	claims, err := claimAll(claims, charges)
	if err != nil {
		return nil, err
	}
	err = decide(ctx, kind, claims)
	if kind == OpTake {
		report(claims, err)
	}
	return claims, err
}

func (v *Verdict) fill(charges []Charge, claims []claim) {
	v.Each = slices.Grow(v.Each[:0], len(charges))[:len(charges)]
	v.Index = 0
	for i, charge := range charges {
		c := &claims[min(i, len(claims)-1)]
		if !c.isFor(charge) { // claims were merged or regrouped
			c = claimOf(claims, charge)
		}
		if v.Each[i] = c.decision; i > 0 && c.decision.Tighter(&v.Each[v.Index]) {
			v.Index = i
		}
		if v.Index == i {
			v.Limiter = c.limiter
		}
	}
	v.Decision = v.Each[v.Index]
	for i := range v.Each {
		v.Degraded = v.Degraded || v.Each[i].Degraded
		if v.Allowed {
			v.Delay = max(v.Delay, v.Each[i].Delay)
		}
	}
}
