package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
)

// DefaultPrefix begins the name of every key, unless [WithPrefix] says otherwise.
const DefaultPrefix = "weir:"

// A Store is a [weir.Store] in Redis. It is safe for concurrent use. It needs
// no closing, and never closes its client.
type Store struct {
	prefix  string
	err     error // what is wrong with the arguments of New
	servers servers
	batcher batcher
	// skew is how far the server's clock was last found ahead of this one.
	skew atomic.Int64
}

// An Option changes how [New] builds a store.
type Option func(*Store)

// WithPrefix begins the name of every key with prefix, so that applications can
// share a server. It may not hold "{", which would choose the Cluster slot.
func WithPrefix(prefix string) Option { return func(s *Store) { s.prefix = prefix } }

// New returns a store on client. It does not connect: a wrong password or
// option comes back from the first decision, wrapped in [weir.ErrMisconfigured].
//
// Use one store for all the limiters on a client, so that their decisions travel
// together and can be made all or nothing.
func New(client redis.UniversalClient, options ...Option) *Store {
	s := &Store{prefix: DefaultPrefix}
	for _, option := range options {
		option(s)
	}
	switch {
	case client == nil:
		s.err = misconfigured(errors.New("the client is nil"))
	case strings.Contains(s.prefix, "{"):
		s.err = misconfigured(fmt.Errorf("prefix %q would choose the Cluster slot: leave out the braces", s.prefix))
	}
	s.servers.init(client)
	s.batcher.servers, s.batcher.lanes = &s.servers, map[*redis.Client]*lane{}
	return s
}

// Partition implements [weir.Partitioner]. On a Cluster or Ring, each partition
// is one slot, chosen by the key alone. Otherwise there is only one.
func (s *Store) Partition(key string) int {
	if !s.servers.sharded() {
		return 0
	}
	return hashKey(key).partition()
}

// Apply implements [weir.Store].
func (s *Store) Apply(ctx context.Context, op *weir.Op) error {
	if s.err != nil {
		return s.err
	}
	if err := validate(op); err != nil || len(op.Checks) == 0 {
		return err
	}
	// The script has no time zones, so it is given calendar periods around a guess
	// of its time. If the guess was wrong, it does nothing and tells the time.
	var told map[int]time.Time
	for {
		r := s.newRequest(ctx, op, told)
		if err := s.batcher.do(ctx, r); err != nil {
			return explain(err)
		}
		times, err := r.readReply(op)
		r.release()
		if err != nil || len(times) == 0 {
			return err
		}
		if told == nil {
			told = map[int]time.Time{}
		}
		for check, now := range times {
			told[check] = now
			s.skew.Store(int64(time.Until(now)))
		}
	}
}

func validate(op *weir.Op) error {
	if op.Kind > weir.OpReset || len(op.Checks) > weir.MaxCharges {
		return fmt.Errorf("redisstore: an operation of kind %d with %d checks: use a weir.OpKind and at most %d",
			op.Kind, len(op.Checks), weir.MaxCharges)
	}
	for i := range op.Checks {
		c := &op.Checks[i]
		if err := c.Limit.Validate(); err != nil {
			return fmt.Errorf("redisstore: check %q: %w", c.Name, err)
		}
		if least := min(c.Cost, c.Refund); least < 0 {
			return fmt.Errorf("redisstore: check %q: cost %d is negative: use 0 or more", c.Name, least)
		}
	}
	return nil
}
