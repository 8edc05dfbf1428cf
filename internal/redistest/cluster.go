package redistest

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/testenv"
)

const clusterSlots = 16384

// A Cluster is three primaries with a third of the slots each, in order.
type Cluster struct {
	Nodes []*Server
}

// StartCluster starts a Cluster, with any further arguments for its nodes, and
// waits until every node serves.
func StartCluster(t testing.TB, args ...string) *Cluster {
	t.Helper()
	c, ctx := &Cluster{Nodes: make([]*Server, 3)}, context.Background()
	clients := make([]*redis.Client, len(c.Nodes))
	for i := range c.Nodes {
		bus := strconv.Itoa(testenv.Port(t))
		node := Start(t, append([]string{"--cluster-enabled", "yes", "--cluster-port", bus}, args...)...)
		c.Nodes[i], clients[i] = node, node.Client()
		must(t, clients[i].ClusterAddSlotsRange(ctx, i*clusterSlots/len(c.Nodes), (i+1)*clusterSlots/len(c.Nodes)-1).Err())
		must(t, clients[i].Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		for _, earlier := range clients[:i] {
			must(t, earlier.Do(ctx, "cluster", "meet", host, node.port, bus).Err())
		}
	}
	for _, client := range clients {
		testenv.WaitFor(t, "the cluster to form", func() bool { return strings.Contains(client.ClusterInfo(ctx).Val(), "cluster_state:ok") })
	}
	return c
}

// Addrs returns the address of every node.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Nodes))
	for i, node := range c.Nodes {
		addrs[i] = node.Addr
	}
	return addrs
}

// URL returns one node's address as --store takes it.
func (c *Cluster) URL() string { return c.Nodes[0].URL() }

// Client returns a new client with go-redis's default options.
func (c *Cluster) Client() *redis.ClusterClient {
	return closeLater(c.Nodes[0].t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs()}))
}
