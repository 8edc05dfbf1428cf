package redisstore_test

import (
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/weir/weir"
)

func TestMain(m *testing.M) {
	logging.Disable()
	os.Exit(m.Run())
}

// newLimiter returns a limiter that is patient, and returns its store's failures.
func newLimiter(t *testing.T, store weir.Store, limit weir.Limit, options ...weir.Option) *weir.Limiter {
	t.Helper()
	lim, err := weir.New("test", limit, append([]weir.Option{
		weir.WithStore(store), weir.WithTimeout(20 * time.Second), weir.WithFailurePolicy(weir.FailDeny),
		weir.WithLogger(slog.New(slog.DiscardHandler)),
	}, options...)...)
	must(t, err)
	return lim
}

func allow(t *testing.T, lim *weir.Limiter, key string) weir.Decision {
	t.Helper()
	d, err := lim.Allow(t.Context(), key)
	must(t, err)
	return d
}

func wantUsed(t *testing.T, lim *weir.Limiter, key string, want int64) {
	t.Helper()
	if d, err := lim.Peek(t.Context(), key); err != nil || d.Degraded || d.Used != want {
		t.Fatalf("key %q: %+v, error %v, want %d used", key, d, err, want)
	}
}

// take returns an operation that charges key one request of 100 an hour.
func take(key string) *weir.Op {
	return &weir.Op{Checks: []weir.Check{{Name: "test", Key: key, Limit: weir.PerHour(100), Cost: 1}}}
}

func onlyKey(t *testing.T, client *redis.Client) string {
	t.Helper()
	keys, err := client.Keys(t.Context(), "*").Result()
	if err != nil || len(keys) != 1 {
		t.Fatalf("keys %q, error %v, want one key", keys, err)
	}
	return keys[0]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
