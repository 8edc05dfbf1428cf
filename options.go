package weir

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"
)

// An Option changes how [New] builds a limiter.
type Option func(*config)

type config struct {
	store    Store
	hasStore bool
	clock    func() time.Time
	ban      time.Duration
	policy   FailurePolicy
	nodes    int
	timeout  time.Duration
	logger   *slog.Logger
	observer func(Event)
}

// defaultTimeout leaves time to decide locally and still answer within 250 ms.
const defaultTimeout = 230 * time.Millisecond

// WithStore keeps state in store, in place of a [MemoryStore] of the limiter's own.
func WithStore(store Store) Option { return func(c *config) { c.store, c.hasStore = store, true } }

// WithClock reads the time from now, for tests and simulations. It cannot be
// used with a shared store, which has its server's clock.
func WithClock(now func() time.Time) Option { return func(c *config) { c.clock = now } }

// WithBan refuses a key for d once it has gone over the limit. Requests during
// the ban do not lengthen it, and neither waiting nor a cost that could never
// fit starts one.
func WithBan(d time.Duration) Option { return func(c *config) { c.ban = d } }

// WithFailurePolicy says what to do while a shared store fails. The default is [FailLocal].
func WithFailurePolicy(p FailurePolicy) Option { return func(c *config) { c.policy = p } }

// WithNodes says how many processes share the store. Under [FailLocal], each then
// holds a key to its share of the limit, rounded down, through an outage and for
// one window after it, or 15 minutes if that is less.
func WithNodes(n int) Option { return func(c *config) { c.nodes = n } }

// WithTimeout says how long a shared store may take before it counts as
// failing. The default is 230 ms, so that a call takes at most 250 ms.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// WithLogger reports a store's outages to logger, in place of [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(c *config) { c.logger = logger } }

// WithObserver calls observe with every [Event], for metrics and logs. It is
// called from many goroutines, and callers wait for it.
func WithObserver(observe func(Event)) Option { return func(c *config) { c.observer = observe } }

func (c *config) validate() error {
	switch {
	case c.hasStore && isNil(c.store):
		return errors.New("WithStore was given nil: pass a store, or leave the option out")
	case c.ban < 0 || c.ban > MaxWindow:
		return fmt.Errorf("ban %v is out of range: use 0 to 400 days", c.ban)
	case c.policy > FailDeny:
		return fmt.Errorf("unknown %v: use FailLocal, FailAllow or FailDeny", c.policy)
	case c.nodes < 1:
		return fmt.Errorf("node count %d is out of range: use 1 or more", c.nodes)
	case c.timeout <= 0:
		return fmt.Errorf("timeout %v is out of range: use more than 0", c.timeout)
	}
	return nil
}

func isNil(store Store) bool {
	v := reflect.ValueOf(store)
	return store == nil || v.Kind() == reflect.Pointer && v.IsNil()
}

func (c *config) log() *slog.Logger {
	if c.logger == nil {
		return slog.Default()
	}
	return c.logger
}

// A FailurePolicy says how a limiter decides while its shared store fails.
type FailurePolicy uint8

const (
	// FailLocal holds each key to the limit within this process, counting what
	// the process admitted before the outage too, until one window after it ends.
	FailLocal FailurePolicy = iota
	// FailAllow admits everything that could ever fit.
	FailAllow
	// FailDeny returns an error that wraps [ErrUnavailable]. Waiting blocks
	// until the store is back.
	FailDeny
)

var policyNames = [...]string{FailLocal: "local", FailAllow: "allow", FailDeny: "deny"}

// String returns "local", "allow" or "deny".
func (p FailurePolicy) String() string {
	if p > FailDeny {
		return fmt.Sprintf("FailurePolicy(%d)", uint8(p))
	}
	return policyNames[p]
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *FailurePolicy) UnmarshalText(text []byte) error {
	for policy, name := range policyNames {
		if fold(string(text)) == name {
			*p = FailurePolicy(policy)
			return nil
		}
	}
	return fmt.Errorf("unknown failure policy %q: use local, allow or deny", text)
}
