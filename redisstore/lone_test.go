package redisstore_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/redisstore"
)

// The client has no timeout of its own, so only the deadline can end these calls.
func TestLoneCallerKeepsItsDeadline(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: -1})
	defer client.Close()
	store := redisstore.New(client)
	must(t, applyWithin(t, store, time.Minute, take("k")))
	server.Freeze()
	for _, waitsFor := range []string{"a reply", "a handshake"} {
		if err := applyWithin(t, store, 300*time.Millisecond, take("k")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("waiting for %s: error %v, want the deadline", waitsFor, err)
		}
	}
	server.Thaw()
	op := take("k")
	if err := applyWithin(t, store, time.Minute, op); err != nil || op.Checks[0].Decision.Used > 3 {
		t.Errorf("%+v, error %v, want no call counted twice", op.Checks[0].Decision, err)
	}
	if client.Options().ContextTimeoutEnabled {
		t.Error("the user's options were changed")
	}
}

func TestHastyCallerCostsNoConnection(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	client := server.Client()
	store := redisstore.New(client)
	must(t, store.Apply(t.Context(), take("k")))
	awaitIdle(t, store)
	server.Freeze()
	if err := applyWithin(t, store, 20*time.Millisecond, take("k")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("error %v, want the deadline", err)
	}
	server.Thaw()
	testenv.WaitFor(t, "the connection to be given back", func() bool { return client.PoolStats().IdleConns == 1 })
}

// The lone caller's place passes on, though the other senders never return.
func TestLoneCallerLeavesNobodyQueued(t *testing.T) {
	t.Parallel()
	old, successor := redistest.Start(t), redistest.Start(t)
	proxy := testenv.NewProxy(t, old.Addr)
	client := redis.NewClient(&redis.Options{Addr: proxy.Addr(), ReadTimeout: -1})
	defer client.Close()
	store := redisstore.New(client)
	old.Freeze()
	var wg sync.WaitGroup
	for i := range redisstore.MaxFlights {
		patience := 2*time.Second + time.Duration(i)*time.Minute
		wg.Go(func() { _ = applyWithin(t, store, patience, take("ahead")) }) // it only takes up a flight
		testenv.WaitFor(t, "a connection", func() bool { return int(client.PoolStats().TotalConns) > i })
	}
	time.Sleep(100 * time.Millisecond) // for the proxy to dial
	proxy.Redirect(successor.Addr)
	must(t, applyWithin(t, store, 20*time.Second, take("queued")))
	old.Thaw()
	wg.Wait()
}
