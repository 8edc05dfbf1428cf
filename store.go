package weir

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A Store keeps the state of keys. Weir has [MemoryStore], and the shared
// stores in packages redisstore and pgstore.
//
// To write another, lock and load the states that an [Op] names, call
// [Op.Step], and save what it returns. Package storetest checks the result.
// The [Limiter] supplies timeouts, the failure policy and a memory of refusals.
type Store interface {
	// Apply carries out op atomically and at most once, on the store's own
	// clock, and fills in its checks' results. It returns by ctx's deadline,
	// or sooner if ctx is cancelled and it can, and does not touch op afterwards.
	// An error counts as an outage unless it wraps ErrMisconfigured or
	// ErrUnreadableState.
	Apply(ctx context.Context, op *Op) error
}

// A Partitioner is a [Store] that is atomic only within a partition. It is given
// no [Op] that spans two. The limiter charges partitions in turn and refunds on
// a refusal, which may refuse too much for a moment but never admits too much.
type Partitioner interface {
	Store
	Partition(key string) int
}

var (
	// ErrUnavailable is wrapped by the error of a call that needed a failing store.
	ErrUnavailable = errors.New("rate limit store is unavailable")
	// ErrMisconfigured marks a store's error that waiting will not mend, such as
	// a wrong password. Callers get it as an error until the store has worked once.
	ErrMisconfigured = errors.New("rate limit store is misconfigured")
	// ErrUnreadableState marks a key whose stored state is damaged or from a newer
	// release. That key alone falls to the failure policy, until it expires or is reset.
	ErrUnreadableState = errors.New("stored rate limit state cannot be read")
)

// An OpKind says what an [Op] does.
type OpKind uint8

const (
	// OpTake charges every check's Cost if all fit, and none otherwise. A check
	// that does not fit starts its Ban.
	OpTake OpKind = iota
	// OpPeek reports whether each Cost would fit, and changes nothing.
	OpPeek
	// OpSettle gives back each check's Refund, then charges its Cost, into debt
	// if need be. It has no results.
	OpSettle
	// OpReset deletes each check's state. It has no results.
	OpReset
)

// An Op is one atomic operation on one or more states, no two the same.
type Op struct {
	Kind   OpKind
	Checks []Check
}

// A Check is one state's part in an [Op].
type Check struct {
	// Name and Key together name the state. Name is made of the limiter's name,
	// algorithm and window. Key is any bytes, of any length, and may be a secret.
	Name, Key string

	Limit  Limit
	Cost   int64
	Refund int64
	Ban    time.Duration

	// An OpTake that may be refunded offers a Ticket with only a random ID, and
	// has it filled in if it charges. An OpSettle hands it back.
	Ticket Ticket
	// Decision is the result. Its Allowed says that this check fits, even if
	// another does not and so nothing was charged.
	Decision Decision
}

// A Ticket says where a cost was charged. Its numbers are below 2^53.
type Ticket struct {
	ID   int64 // the one offered to the state's first refundable charge; a reset begins anew
	At   int64 // microseconds since the Unix epoch
	Mark int64 // a bucket's running sum of costs, up to and including this one
	Cost int64
}

func (c *Check) step() (step, error) {
	if err := errors.Join(c.Limit.Validate(), validateCost(c.Cost), validateCost(c.Refund)); err != nil {
		return step{}, fmt.Errorf("weir: check %q: %w", c.Name, err)
	}
	return step{quota: new(c.Limit.quota()), cost: c.Cost, refund: c.Refund, ban: toMicros(c.Ban), ticket: c.Ticket}, nil
}
