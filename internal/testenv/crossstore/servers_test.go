package crossstore

import (
	"crypto/rand"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testenv/pgtest"
	"github.com/weir/weir/internal/testenv/redistest"
	"github.com/weir/weir/pgstore"
	"github.com/weir/weir/redisstore"
)

// A backend is a kind of server, reached with its client's default options.
type backend struct {
	name    string
	start   func(t *testing.T) server
	connect func(t *testing.T, addr string) weir.Store
	// chargeMarker is in the request that makes a charge final, and in none before it.
	chargeMarker string
}

type server struct {
	addr          string
	stop, restart func() // which keep the data
}

var redisBackend = backend{
	name: "Redis",
	start: func(t *testing.T) server {
		s := redistest.Start(t)
		stop := func() {
			if err := s.Client().Save(t.Context()).Err(); err != nil {
				t.Error(err)
			}
			s.Stop()
		}
		return server{s.Addr, stop, s.Restart}
	},
	connect: func(t *testing.T, addr string) weir.Store {
		return onRedis(t, redis.NewClient(&redis.Options{Addr: addr}))
	},
	chargeMarker: "evalsha",
}

var clusterBackend = backend{
	name:  "Cluster",
	start: func(t *testing.T) server { return server{addr: strings.Join(redistest.StartCluster(t).Addrs(), ",")} },
	connect: func(t *testing.T, addr string) weir.Store {
		return onRedis(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: strings.Split(addr, ",")}))
	},
}

func onRedis(t *testing.T, client redis.UniversalClient) weir.Store {
	t.Cleanup(func() { client.Close() })
	return redisstore.New(client)
}

var postgresBackend = backend{
	name: "PostgreSQL",
	start: func(t *testing.T) server {
		s := pgtest.Start(t)
		return server{s.Addr, s.Stop, s.Restart}
	},
	connect: func(t *testing.T, addr string) weir.Store {
		store, err := pgstore.New(t.Context(), pgtest.Pool(t, pgtest.URL(pgtest.User, pgtest.Password, addr)))
		if err != nil {
			t.Fatal(err)
		}
		return store
	},
	chargeMarker: "\x00\x00\x04\xa0", // the type id of timestamptz, in the array of expiry times
}

// eachServer runs test against Redis and against PostgreSQL.
func eachServer(t *testing.T, test func(t *testing.T, b backend, s server)) {
	for _, b := range []backend{redisBackend, postgresBackend} {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			test(t, b, b.start(t))
		})
	}
}

func newLimiter(t *testing.T, name string, limit weir.Limit, options ...weir.Option) *weir.Limiter {
	t.Helper()
	lim, err := weir.New(name, limit, options...)
	if err != nil {
		t.Fatal(err)
	}
	return lim
}

// strictly gives the options under which only the store decides.
func strictly(store weir.Store) []weir.Option {
	return []weir.Option{
		weir.WithStore(store), weir.WithFailurePolicy(weir.FailDeny), weir.WithTimeout(20 * time.Second),
		weir.WithLogger(slog.New(slog.DiscardHandler)),
	}
}

// usedInStore asks the store, past anything that a limiter remembers.
func usedInStore(t *testing.T, store weir.Store, lim *weir.Limiter, key string) int64 {
	t.Helper()
	d, err := newLimiter(t, lim.Name(), lim.Limit(), strictly(&unlinked{store})...).Peek(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return d.Used
}

// A new unlinked is a store of which limiters know nothing: no refusal, no outage.
type unlinked struct{ weir.Store }

func newName() string { return rand.Text() }
