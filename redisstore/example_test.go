package redisstore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/redisstore"
)

// Every process that runs this shares one limit of 100 a minute for each key.
func Example() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})

	lim, err := weir.New("api", weir.PerMinute(100), weir.WithStore(redisstore.New(client)))
	if err != nil {
		log.Fatal(err)
	}
	d, err := lim.Allow(context.Background(), "alice")
	if err != nil {
		log.Fatal(err) // such as a wrong password; an outage sets d.Degraded instead
	}
	fmt.Println(d.Allowed, d.Remaining)
}

// Limits on the same key are in one slot, so one call charges both or neither.
func Example_cluster() {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{"localhost:7000"}})
	store := weir.WithStore(redisstore.New(client, redisstore.WithPrefix("shop:")))

	burst, err := weir.New("burst", weir.PerSecond(10), store)
	if err != nil {
		log.Fatal(err)
	}
	plan, err := weir.New("plan", weir.PerDay(5000), store)
	if err != nil {
		log.Fatal(err)
	}
	v, err := weir.AllowAll(context.Background(), burst.Charge("alice", 1), plan.Charge("alice", 1))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(v.Allowed)
}

// Under FailDeny, nothing is admitted while Sentinel promotes a replica.
func Example_sentinel() {
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: "mymaster", SentinelAddrs: []string{"localhost:26379"},
	})

	lim, err := weir.New("login", weir.PerMinute(5),
		weir.WithStore(redisstore.New(client)), weir.WithFailurePolicy(weir.FailDeny))
	if err != nil {
		log.Fatal(err)
	}
	d, err := lim.Allow(context.Background(), "alice")
	fmt.Println(d.Allowed, err) // err wraps weir.ErrUnavailable during an outage
}
