package storeurl

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/redisstore"
)

// either is the store at one address, which may be a single server or a node of
// a Cluster. It finds out when the address first answers, so that may be down at
// start-up.
type either struct {
	single, cluster *redisstore.Store
	known           atomic.Pointer[redisstore.Store]
	close           func()
}

func newEither(options *redis.UniversalOptions, prefix redisstore.Option) *either {
	// Neither client connects until it is used.
	single, cluster := redis.NewClient(options.Simple()), redis.NewClusterClient(options.Cluster())
	return &either{
		single: redisstore.New(single, prefix), cluster: redisstore.New(cluster, prefix),
		close: func() { single.Close(); cluster.Close() },
	}
}

// Partition gives a Cluster's partitions while in doubt, since they suit both.
func (e *either) Partition(key string) int { return cmp.Or(e.known.Load(), e.cluster).Partition(key) }

func (e *either) Apply(ctx context.Context, op *weir.Op) error {
	if e.known.Load() == nil {
		if err := e.findOut(ctx); err != nil {
			return err
		}
	}
	return e.known.Load().Apply(ctx, op)
}

// findOut looks at two keys of different slots, which only a Cluster refuses.
// Unlike INFO or CLUSTER, that needs no further rights.
func (e *either) findOut(ctx context.Context) error {
	err := e.single.Apply(ctx, &weir.Op{Kind: weir.OpPeek, Checks: []weir.Check{
		{Name: "topology", Key: "a", Limit: weir.PerSecond(1)},
		{Name: "topology", Key: "b", Limit: weir.PerSecond(1)},
	}})
	switch {
	case err == nil:
		e.known.Store(e.single)
	case redis.HasErrorPrefix(err, "CROSSSLOT"):
		e.known.Store(e.cluster)
	default:
		return err
	}
	return nil
}
