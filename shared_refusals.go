package weir

import (
	"hash/maphash"
	"sync/atomic"
	"time"
)

const (
	// refusalLife bounds how late this process learns of another's refund or reset.
	refusalLife = 100 * time.Millisecond
	// refusalSlots bounds the memory. A refusal that loses its slot costs one more
	// call to the store.
	refusalSlots = 4096
)

// refusals remembers what a shared store refused a moment ago, so that a flood
// costs the store almost nothing. A refusal answers only the same question, with
// the same keys, limits and costs, so its retry time stays exact.
type refusals struct {
	recent [refusalSlots]atomic.Pointer[refusal]
	// changes counts this process's changes to the states that hash to each slot.
	changes [refusalSlots]atomic.Uint32
}

// A question identifies an operation, and the states as they were when it was asked.
type question struct {
	hash    uint64
	changes uint32
}

type refusal struct {
	question
	at        int64
	life      time.Duration
	decisions []Decision
}

func (r *refusals) ask(claims []claim) (q question) {
	for i := range claims {
		c := &claims[i]
		q.hash = maphash.Comparable(keySeed, [...]uint64{
			q.hash, c.hash, uint64(c.quota.count), uint64(c.quota.capacity), uint64(c.cost), uint64(c.ban),
		})
		q.changes += r.changes[c.hash%refusalSlots].Load()
	}
	return q
}

// recall fills in the claims' decisions if the answer is known.
func (r *refusals) recall(q question, claims []claim) bool {
	known := r.recent[q.hash%refusalSlots].Load()
	if known == nil || known.question != q || len(known.decisions) != len(claims) {
		return false
	}
	age := micros(steadyClock() - known.at)
	if age >= known.life {
		return false
	}
	for i, d := range known.decisions {
		d.RetryAfter, d.RefillAfter = max(d.RetryAfter-age, 0), max(d.RefillAfter-age, 0)
		d.ResetAfter, d.Delay = max(d.ResetAfter-age, 0), max(d.Delay-age, 0)
		claims[i].decision = d
	}
	return true
}

// remember keeps a refusal until any limit that refused has more to give. Its
// life counts from when the question was sent, or late answers would keep renewing it.
func (r *refusals) remember(q question, claims []claim, sent int64) {
	now := steadyClock()
	known := &refusal{question: q, at: now, life: refusalLife - micros(now-sent), decisions: make([]Decision, len(claims))}
	for i := range claims {
		d := claims[i].decision
		if known.decisions[i] = d; !d.Allowed && d.RefillAfter > 0 {
			known.life = min(known.life, d.RefillAfter)
		}
	}
	if known.life > 0 {
		r.recent[q.hash%refusalSlots].Store(known)
	}
}

// forget outdates every refusal that involves one of the claims' states.
func (r *refusals) forget(claims []claim) {
	for i := range claims {
		r.changes[claims[i].hash%refusalSlots].Add(1)
	}
}
