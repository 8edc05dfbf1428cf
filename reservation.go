package weir

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
)

// ErrSettled is returned for a reservation that has ended, or was never admitted.
var ErrSettled = errors.New("weir: the reservation is not open")

// A Reservation is a decision whose cost can still be corrected. The cost is
// charged from the start, and stays charged if nothing more is done.
//
// The first call of Cancel, Settle or Renew ends it. They work even if their
// context has ended, and never credit usage made after a reset.
type Reservation struct {
	Verdict
	charges []Charge
	claims  []claim
	open    atomic.Bool

	// Most reservations have one charge, and with these take one allocation.
	oneCharge   [1]Charge
	oneClaim    [1]claim
	oneDecision [1]Decision
}

// Reserve is [Limiter.AllowN] for a cost that may turn out wrong. The
// reservation is never nil.
func (l *Limiter) Reserve(ctx context.Context, key string, n int64) (*Reservation, error) {
	return ReserveAll(ctx, l.Charge(key, n))
}

// ReserveAll is [AllowAll] for costs that may turn out wrong. The reservation
// is never nil.
func ReserveAll(ctx context.Context, charges ...Charge) (*Reservation, error) {
	r, err := newReservation(charges)
	if err != nil {
		return r, err
	}
	err = r.take(ctx)
	report(r.claims, err)
	return r, err
}

func newReservation(charges []Charge) (r *Reservation, err error) {
	r = new(Reservation)
	r.charges, r.Each = append(r.oneCharge[:0], charges...), r.oneDecision[:0]
	r.claims, err = claimAll(slices.Grow(r.oneClaim[:0], min(len(charges), MaxCharges)), charges)
	return r, err
}

func (r *Reservation) take(ctx context.Context) error {
	offerTickets(r.claims)
	if err := decide(ctx, OpTake, r.claims); err != nil {
		return err
	}
	r.fill(r.charges, r.claims)
	r.open.Store(r.Allowed)
	return nil
}

// Cancel gives the whole cost back. It does nothing to a reservation that is
// not open, so it is safe to defer.
//
// What time has already given back is not given twice, and a [LeakyBucket] can
// take back only its last turn.
func (r *Reservation) Cancel(ctx context.Context) error {
	err := r.end(ctx, func(c *claim) { c.cost, c.refund = 0, c.cost })
	if errors.Is(err, ErrSettled) {
		return nil
	}
	return err
}

// Settle corrects the reservation to the true costs, one for each charge. A
// lower cost is refunded as by Cancel. A higher one is charged now, even into
// debt, and the key is then refused until the debt has passed.
func (r *Reservation) Settle(ctx context.Context, costs ...int64) error {
	if len(costs) != len(r.charges) {
		return fmt.Errorf("weir: %d costs for a reservation of %d charges: give one for each", len(costs), len(r.charges))
	}
	for _, cost := range costs {
		if cost < 0 || cost > MaxCount {
			return fmt.Errorf("weir: true cost %d is out of range: use 0 to %d", cost, int64(MaxCount))
		}
	}
	return r.end(ctx, func(c *claim) {
		var actual int64
		for i, charge := range r.charges {
			if c.isFor(charge) {
				actual += costs[i]
			}
		}
		c.cost, c.refund = max(actual-c.cost, 0), max(c.cost-actual, 0)
	})
}

// Renew counts the cost from now instead of from when it was reserved. A client
// that renews on each response stays within a server's limit whatever the
// latency. A [LeakyBucket]'s turn stays where it was.
func (r *Reservation) Renew(ctx context.Context) error {
	return r.end(ctx, func(c *claim) {
		if c.quota.algorithm == LeakyBucket {
			c.cost = 0
		}
		c.refund = c.cost
	})
}

// end settles once, with the cost and refund that correct sets on each claim.
func (r *Reservation) end(ctx context.Context, correct func(*claim)) error {
	if !r.open.CompareAndSwap(true, false) {
		return ErrSettled
	}
	changes := r.claims[:0]
	for i := range r.claims {
		if correct(&r.claims[i]); r.claims[i].cost > 0 || r.claims[i].refund > 0 {
			changes = append(changes, r.claims[i])
		}
	}
	if len(changes) == 0 {
		return nil
	}
	err := decide(ctx, OpSettle, changes)
	for i := range changes {
		c := &changes[i]
		if c.limiter.link == nil && c.decision.Degraded {
			err = errors.Join(err, fmt.Errorf("weir: limiter %q: %w: it is full", c.limiter.name, ErrUnavailable))
		}
		c.limiter.lines.wake(c.key)
	}
	return err
}

// Detach ends the reservation in this process and returns a receipt, from which
// [Resume] opens it again, in any process on the same store. It returns "" if
// the reservation is not open.
func (r *Reservation) Detach() string {
	if !r.open.CompareAndSwap(true, false) {
		return ""
	}
	b := []byte{stateFormat}
	for _, charge := range r.charges {
		c := claimOf(r.claims, charge)
		b = binary.AppendVarint(b, c.cost)
		for _, t := range [...]Ticket{c.ticket, c.localTicket} {
			for _, n := range [...]int64{t.ID, t.At, t.Mark} {
				b = binary.AppendVarint(b, n)
			}
		}
	}
	return base64.RawURLEncoding.EncodeToString(b)
}

// Resume opens a reservation from its receipt and the charges that made it. Of
// its Verdict, only Allowed is set. A receipt is neither signed nor spent: keep
// it from clients, and resume it once.
func Resume(receipt string, charges ...Charge) (*Reservation, error) {
	r, err := newReservation(charges)
	if err != nil {
		return r, err
	}
	b, err := base64.RawURLEncoding.DecodeString(receipt)
	if err != nil || len(b) == 0 || b[0] != stateFormat {
		return r, errors.New("weir: that is not a receipt from Reservation.Detach")
	}
	reader, matches := varintReader{rest: b[1:]}, true
	for _, charge := range charges {
		c := claimOf(r.claims, charge)
		matches = reader.next() == c.cost && matches
		for _, t := range [...]*Ticket{&c.ticket, &c.localTicket} {
			*t = Ticket{ID: reader.next(), At: reader.next(), Mark: reader.next(), Cost: c.cost}
		}
	}
	if !matches || reader.failed || len(reader.rest) > 0 {
		return r, errors.New("weir: the receipt is not for these charges")
	}
	r.Allowed = true
	r.open.Store(true)
	return r, nil
}
