package redisstore

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// servers is the user's client, and how to reach the server that has a key.
//
// A call is sent again only after an error reply that says the script did not
// start. After any other failure it may have run.
type servers struct {
	client  redis.UniversalClient
	cluster cluster // the client, if it is one
	ring    ring    // likewise
	// punctual, unless nil, returns the client as one that keeps to a context's
	// deadline. It is made on first use, to have the hooks added until then.
	punctual func() *redis.Client

	knowsSlots atomic.Bool
}

// These are interfaces so that a type that embeds a client is known too.
type (
	cluster interface {
		MasterForKey(ctx context.Context, key string) (*redis.Client, error)
		ReloadState(ctx context.Context)
	}
	ring interface {
		GetShardClientForKey(key string) (*redis.Client, error)
	}
)

// migrationPause is the wait for a slot that is partly on two nodes.
const migrationPause = 2 * time.Millisecond

func (s *servers) init(client redis.UniversalClient) {
	s.client = client
	s.cluster, _ = client.(cluster)
	s.ring, _ = client.(ring)
	// A negative timeout says that the connections have no deadlines.
	if c, _ := client.(*redis.Client); c != nil && min(c.Options().ReadTimeout, c.Options().WriteTimeout) >= 0 {
		s.punctual = sync.OnceValue(func() *redis.Client {
			view := c.WithTimeout(c.Options().ReadTimeout) // the same pool, with a copy of the options
			view.Options().WriteTimeout, view.Options().ContextTimeoutEnabled = c.Options().WriteTimeout, true
			return view
		})
	}
}

func (s *servers) sharded() bool { return s.cluster != nil || s.ring != nil }

// shardOf returns the server that has key, or nil if there is only one.
func (s *servers) shardOf(ctx context.Context, key string) (*redis.Client, error) {
	switch {
	case s.ring != nil:
		return s.ring.GetShardClientForKey(key)
	case s.cluster == nil:
		return nil, nil
	case !s.knowsSlots.Load():
		if err := s.learnSlots(ctx, key); err != nil {
			return nil, err
		}
	}
	shard, err := s.cluster.MasterForKey(ctx, key)
	s.doubt(err)
	return shard, err
}

// learnSlots waits for a Cluster client's first look-up, the only one that
// uses the network.
func (s *servers) learnSlots(ctx context.Context, key string) error {
	learned := make(chan error, 1)
	go func() {
		_, err := s.cluster.MasterForKey(ctx, key)
		if s.doubt(err); err == nil {
			s.knowsSlots.Store(true)
		}
		learned <- err
	}()
	select {
	case err := <-learned:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// doubt has a Cluster client look for the successor of a node that has failed.
func (s *servers) doubt(err error) {
	if s.cluster != nil && err != nil && !errors.Is(err, context.Canceled) {
		s.cluster.ReloadState(context.Background())
	}
}

func (s *servers) clientOf(shard *redis.Client) redis.UniversalClient {
	if shard == nil {
		return s.client
	}
	return shard
}

// runByDeadline sends one request to the only server. ctx must have a deadline.
func (s *servers) runByDeadline(ctx context.Context, r *request) error {
	s.run(ctx, s.punctual(), []*request{r})
	<-r.done
	if deadline, _ := ctx.Deadline(); r.err != nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded // in place of the socket's words for it
	}
	return r.err
}

// run sends a batch to one server, and sees that every request is answered.
func (s *servers) run(ctx context.Context, client redis.UniversalClient, batch []*request) {
	groups := [][]*request{batch}
	if s.cluster != nil {
		groups = bySlot(batch)
	}
	// go-redis drops a connection that finds a replica, so trying each idle one
	// leads to a new connection, and through it to the new primary.
	staleConns := -1
	for withSource := false; len(groups) > 0; {
		calls := exchange(ctx, client, groups, withSource)
		groups = groups[:0]
		for _, c := range calls {
			switch err := c.Err(); {
			case err == nil:
				c.answer()
			case redis.HasErrorPrefix(err, "NOSCRIPT") && c.Name() == "evalsha":
				groups, withSource = append(groups, c.requests), true
			case redis.IsReadOnlyError(err) && staleConns != 0:
				if staleConns--; staleConns < 0 {
					staleConns = int(client.PoolStats().IdleConns)
				}
				groups = append(groups, c.requests)
			default:
				s.doubt(err)
				c.answer()
			}
		}
	}
}

// exchange makes one round trip, with a call for each group of requests.
func exchange(ctx context.Context, client redis.UniversalClient, groups [][]*request, withSource bool) []call {
	calls := make([]call, len(groups))
	for i, group := range groups {
		calls[i] = newCall(ctx, group, withSource && i == 0)
	}
	if len(calls) == 1 {
		calls[0].SetErr(client.Process(ctx, &calls[0]))
		return calls
	}
	pipeline := client.Pipeline()
	for i := range calls {
		_ = pipeline.Process(ctx, &calls[i]) // it only queues
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		for _, c := range calls {
			if c.Err() == nil && c.Val() == "" {
				c.SetErr(err)
			}
		}
	}
	return calls
}

// bySlot groups requests as a Cluster requires, keeping their order.
func bySlot(batch []*request) [][]*request {
	groups, index := make([][]*request, 0, len(batch)), make(map[string]int, len(batch))
	for i, r := range batch {
		_, tag, _ := strings.Cut(r.keys[0], "{")
		tag, _, _ = strings.Cut(tag, "}")
		if g, found := index[tag]; found {
			groups[g] = append(groups[g], r)
		} else {
			index[tag], groups = len(groups), append(groups, batch[i:i+1:i+1])
		}
	}
	return groups
}

// follow sends r by way of the Cluster client, which follows redirects, and
// answers it. The node that it reaches may not have the script.
func (s *servers) follow(ctx context.Context, r *request) {
	for {
		c := exchange(ctx, s.client, [][]*request{{r}}, true)[0]
		if !s.redirects(c.Err()) {
			c.answer()
			return
		}
		select {
		case <-time.After(migrationPause):
		case <-ctx.Done():
			return
		}
	}
}

// redirects reports whether err says that a key's slot has moved or is moving.
func (s *servers) redirects(err error) bool {
	if err == nil || s.cluster == nil {
		return false
	}
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	return moved || asked || redis.IsTryAgainError(err)
}
