package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
)

// oneOff begins the keys that are sent once, and so are not worth recording.
const oneOff = "once"

// An upstream is the API behind the gateways. It records what reaches it.
type upstream struct {
	t      testing.TB
	addr   string
	server *http.Server

	mu       sync.Mutex
	arrivals map[quota][]arrival
}

type quota struct{ path, client string }

// An arrival was admitted at some time in its span, from sending to arriving.
type arrival struct {
	span
	node string
}

func startUpstream(t testing.TB) *upstream {
	u := &upstream{t: t, addr: testenv.Addr(t), arrivals: map[quota][]arrival{}}
	u.listen()
	t.Cleanup(func() { u.server.Close() })
	return u
}

func (u *upstream) listen() {
	listener, err := net.Listen("tcp", u.addr)
	if err != nil {
		u.t.Fatal(err)
	}
	u.server = &http.Server{Handler: u}
	go u.server.Serve(listener) //nolint:errcheck // it ends when it is closed
}

func (u *upstream) drop(length time.Duration) {
	u.server.Close()
	time.Sleep(length)
	u.listen()
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	arrived := now()
	if r.URL.Path == "/login" {
		if body, _ := io.ReadAll(r.Body); bytes.Contains(body, []byte("true")) {
			w.WriteHeader(http.StatusNoContent) // refunded, so it does not count
			return
		}
		w.WriteHeader(http.StatusUnauthorized)
	}
	sent, err := time.ParseDuration(r.Header.Get("X-Sent"))
	if err != nil {
		u.t.Errorf("a request arrived without its time: %v", err)
	}
	if q := (quota{r.URL.Path, r.Header.Get("X-Client")}); !strings.HasPrefix(q.client, oneOff) {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.arrivals[q] = append(u.arrivals[q], arrival{span{sent, arrived}, r.Header.Get("X-Node")})
	}
}

// checkArrivals counts, for each window, the requests that were both sent and
// received within it. Whatever the jitter, those were all let through within it.
func (s *soak) checkArrivals() {
	for _, limit := range []struct {
		path  string
		count int
	}{{"/api", 20}, {"/bulk", 150}, {"/login", 5}, {"/paced", 20}} {
		var healthy, perNode int
		for q, arrivals := range s.upstream.arrivals {
			if q.path == limit.path {
				h, n := s.peaks(arrivals)
				healthy, perNode = max(healthy, h), max(perNode, n)
			}
		}
		fmt.Printf("%s, %d per %v: at most %d in a window with the store healthy, and %d through one node at any time\n",
			limit.path, limit.count, window, healthy, perNode)
		if max(healthy, perNode) > limit.count {
			s.t.Errorf("%s: a client went over its limit", limit.path)
		}
		if healthy < limit.count*8/10 {
			s.t.Errorf("%s: no client came near its limit, so nothing was shown", limit.path)
		}
	}
}

func (s *soak) peaks(arrivals []arrival) (healthy, perNode int) {
	slices.SortFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.from, b.from) })
	for i, first := range arrivals {
		within, all, sameNode := span{first.from, first.from + window}, 0, 0
		for _, a := range arrivals[i:] {
			if a.from >= within.to {
				break
			}
			if a.to < within.to {
				if all++; a.node == first.node {
					sameNode++
				}
			}
		}
		if perNode = max(perNode, sameNode); !s.storeDown.overlap(within) {
			healthy = max(healthy, all)
		}
	}
	return healthy, perNode
}
