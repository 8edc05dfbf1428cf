package failover

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/meter"
)

// A Store is a shared store, as package weir adapts one.
type Store interface {
	// Apply is as weir.Store's. An urgent operation queues behind no other.
	Apply(ctx context.Context, kind meter.Kind, checks []Check, isUrgent bool) error
	Partition(key string) int
	ServerKey(key string) string
}

// Package weir exports and describes these.
var (
	ErrUnavailable     = errors.New("rate limit store is unavailable")
	ErrMisconfigured   = errors.New("rate limit store is misconfigured")
	ErrUnreadableState = errors.New("stored rate limit state cannot be read")
	ErrNotApplied      = errors.New("the operation was not carried out")
)

// A Policy says how to decide while the store fails.
type Policy uint8

// The policies, which package weir describes.
const (
	Local Policy = iota
	Allow
	Deny
)

// A Link is this process's side of a shared store. All limits on the store have the
// same link, so an outage is met, and logged, once. It needs no closing: its timers
// refer to it weakly.
type Link struct {
	store     Store
	memos     *memory.Table
	node      string // tells this link's own states in the store from other nodes'
	refusals  refusals
	flights   flights
	deadlines deadlines
	roll      roll
	places    places

	servers   sync.Map      // from a server key to its *server
	answers   atomic.Uint64 // counts answers, to put them in order
	hasWorked atomic.Bool
	patience  atomic.Int64 // the longest timeout of any limit

	unwritten, noteBytes, dropped atomic.Int64

	unreadableWarning, droppedWarning warning
}

// NewLink returns a link that keeps at most maxBytes of memos and notes.
func NewLink(store Store, maxBytes int64) *Link {
	k := &Link{store: store, memos: memory.NewTable(maxBytes), node: rand.Text()}
	k.roll.init(k)
	k.places.init(k)
	return k
}

// SetMemory changes the bound on memos and notes.
func (k *Link) SetMemory(maxBytes int64) { k.memos.SetBudget(maxBytes) }

// Settings are those of one limit on a link.
type Settings struct {
	StateName string
	Policy    Policy
	Nodes     int // 0 means that they are counted
	Timeout   time.Duration
	Logger    *slog.Logger // nil means slog.Default
	Observe   func(Event)  // or nil
}

// A Limit is a limit that has joined a link.
type Limit struct {
	Settings
	name  memory.Name
	count *headcount
}

// Join readies a limit for [Link.Apply].
func (k *Link) Join(settings Settings, q *meter.Quota) (*Limit, error) {
	name, err := k.memos.Name(settings.StateName, q)
	if err != nil {
		return nil, err
	}
	raise(&k.patience, int64(settings.Timeout))
	count := k.roll.headcountOf(settings.StateName)
	count.declared.Store(int64(settings.Nodes))
	return &Limit{settings, name, count}, nil
}

// JoinBeside readies a limit that is used with another, and so by the same nodes.
func (k *Link) JoinBeside(other *Limit, stateName string, q *meter.Quota) (*Limit, error) {
	name, err := k.memos.Name(stateName, q)
	beside := *other
	beside.StateName, beside.name = stateName, name
	return &beside, err
}

// Name returns the limit's name among the link's memos, by which its keys are told apart.
func (l *Limit) Name() memory.Name { return l.name }

func (l *Limit) log() *slog.Logger { return cmp.Or(l.Logger, slog.Default()) }

// A Check is a step on one key of a limit.
type Check struct {
	meter.Step
	Limit *Limit
	Key   string
	// HasOwnLease says that its places are not to be renewed.
	HasOwnLease bool
	// BannedFor is the rest of any ban, by the store's answer, if the store says.
	BannedFor time.Duration

	prior prior
}

// hasFigures is false for a settlement on a user's store that gives none.
func (c *Check) hasFigures() bool { return c.Decision.Limit == c.Quota.Capacity }

func (c *Check) banLeft() time.Duration {
	if !c.Decision.Banned {
		return 0
	}
	return cmp.Or(c.BannedFor, c.Decision.RefillAfter)
}

// An operation is one call of [Link.Apply].
type operation struct {
	*server
	kind   meter.Kind
	checks []Check
	keys   []memory.Key
	sent   stamp

	// heldAtFirst has the keys that were held to a share when the call left. The store
	// may decide before it has caught up, and the answer arrive after.
	heldAtFirst []memory.Key
	// isExplained says that its answer was amiss, but not for a loss of data.
	isExplained bool
}

// A stamp places an event in time, and among the link's answers.
type stamp struct {
	steady  int64
	answers uint64
}

// Apply carries out one operation on checks of one partition, by their failure
// policies if it must. If one of several states is unreadable it does nothing, and
// returns ErrUnreadableState so that they can be tried one by one. It keeps neither slice.
func (k *Link) Apply(ctx context.Context, kind meter.Kind, keys []memory.Key, checks []Check) error {
	op := &operation{server: k.serverOf(checks[0].Key), kind: kind, checks: checks, keys: keys, sent: k.stamp()}
	switch kind {
	case meter.Reset, meter.Unban:
		return op.pardon(ctx)
	case meter.Settle, meter.Ban:
		return op.settle(context.WithoutCancel(ctx))
	}
	outage := op.outage.Load()
	if outage != nil {
		return op.fallBack(outage.failure)
	}
	if kind == meter.Peek {
		return op.decide(ctx)
	}
	recalled, isAnswered := k.refusals.recall(op)
	if isAnswered {
		return nil
	}
	if op.hasPlaces() {
		ctx = context.WithoutCancel(ctx) // or a caller who left would leave a place taken
	}
	err := op.decide(ctx)
	k.refusals.update(op, recalled, err)
	return err
}

// decide asks the store to take or peek.
func (op *operation) decide(ctx context.Context) error {
	if op.mayBeHeld() && op.refuseByShare() {
		return nil
	}
	op.depart()
	defer op.land()
	failure, err := op.ask(ctx)
	switch {
	case err != nil:
		return err
	case failure != nil:
		return op.fallBack(failure)
	}
	op.hear()
	op.keepPlaces(true)
	return nil
}

func (op *operation) isAllowed() bool {
	for i := range op.checks {
		if !op.checks[i].Decision.Allowed {
			return false
		}
	}
	return true
}

// raise sets n to at least least.
func raise(n *atomic.Int64, least int64) {
	old := n.Load()
	for old < least && !n.CompareAndSwap(old, least) {
		old = n.Load()
	}
}
