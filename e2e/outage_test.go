package e2e

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
)

var floodConnections = flag.Int("connections", 200, "how many connections a refused client keeps busy")

func TestTheLimitHoldsThroughFaults(t *testing.T) {
	t.Parallel()
	testenv.SideBySide(t, map[string]func(*testing.T){
		"stalls of the store":                stallsAdmitNothing,
		"pauses of a gateway":                pausesAdmitNothing,
		"a frozen store":                     aFrozenStoreIsShared,
		"a new client after an outage":       noShareOutlastsAnOutage,
		"a reset through another node":       aResetOutlastsAnOutage,
		"a ban lifted through another node":  aLiftedBanStaysLifted,
		"refusals after an outage":           refusalsAfterAnOutageChargeNothing,
		"true costs known in an outage":      trueCostsReachTheStore,
		"costs settled through another node": settlementsElsewhereOutlastAnOutage,
		"one node of a Cluster":              oneClusterNodeIsDownByItself,
		"nodes that stop":                    aStoppingNodeWritesItsNotes,
		"idle connections closed over TLS":   idleTimeoutsGoUnnoticed,
	})
}

// interrupt stops a process for length, times over, while traffic goes on. It reports
// whether the machine kept each stop well within the store's timeout of 1 s.
func interrupt(stop, resume func(), length time.Duration, times int, traffic func()) (wasBrief bool) {
	wasBrief = true
	for range times {
		began := time.Now()
		stop()
		time.AfterFunc(length, resume)
		for time.Since(began) < length {
			traffic()
		}
		traffic()
		wasBrief = wasBrief && time.Since(began) < 950*time.Millisecond
	}
	return wasBrief
}

func stallsAdmitNothing(t *testing.T) {
	redis := redistest.Start(t)
	f := startFleet(t, 3, redis.URL(), "limit: 90/h")
	for attempt := range 5 {
		key := fmt.Sprint("ann", attempt)
		admitted := f.admitted(key, 90, f.nodes[0])
		wasBrief := interrupt(redis.Freeze, redis.Thaw, 550*time.Millisecond, 3, func() { admitted += f.admitted(key, 2, f.nodes...) })
		if admitted == 90 {
			return
		}
		if wasBrief {
			t.Fatalf("%d were admitted, want 90", admitted)
		}
	}
	t.Error("every attempt admitted too many")
}

func pausesAdmitNothing(t *testing.T) {
	f := startFleet(t, 2, redistest.Start(t).URL(), "limit: 100/h")
	paused := f.nodes[1]
	f.wantAdmitted(100, "ann", 100, f.nodes[0])
	var isOver atomic.Bool
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			for i := 0; !isOver.Load() && i < 10_000; i++ {
				admitted.Add(int64(f.admitted("ann", 1, paused)))
				f.admitted(fmt.Sprint("passer-by-", caller, "-", i), 1, paused) // so that a pause finds calls on their way
			}
		})
	}
	for range 5 {
		time.Sleep(20 * time.Millisecond)
		paused.Signal(syscall.SIGSTOP)
		time.Sleep(300 * time.Millisecond)
		paused.Signal(syscall.SIGCONT)
	}
	isOver.Store(true)
	callers.Wait()
	if outages := paused.metric(t, "weir_store_outages_total"); admitted.Load() != 0 || outages != 0 {
		t.Errorf("%d more were admitted, in %d outages, want none", admitted.Load(), outages)
	}
}

func aFrozenStoreIsShared(t *testing.T) {
	const count, nodes = 120, 4
	redis := redistest.Start(t)
	f := startFleet(t, nodes, redis.URL(), "limit: 120/30d")
	f.countEachOther()
	admitted := map[string]int{"newcomer": 0}
	for range 3 {
		for _, node := range f.nodes {
			admitted["regular"] += f.admitted("regular", 1, node)
		}
	}
	spread := func() {
		for _, key := range []string{"regular", "newcomer"} {
			admitted[key] += f.admitted(key, 60, f.nodes...)
		}
	}
	redis.Freeze()
	spread()
	if admitted["regular"] < count-2*nodes || admitted["newcomer"] < count-2*nodes {
		t.Errorf("%v were admitted by the end of the outage, want about %d each", admitted, count)
	}
	redis.Thaw()
	spread()
	f.awaitCaughtUp()
	spread()
	if admitted["regular"] > count+2*nodes || admitted["newcomer"] > count+2*nodes {
		t.Errorf("%v were admitted in all, want at most %d each", admitted, count+2*nodes)
	}
}

// behindLink starts a Redis that can be cut off, and returns its URL.
func behindLink(t *testing.T) (link *testenv.Proxy, store string) {
	link = testenv.NewProxy(t, redistest.Start(t).Addr)
	return link, "redis://" + link.Addr()
}

func noShareOutlastsAnOutage(t *testing.T) {
	link, store := behindLink(t)
	f := startFleet(t, 1, store, "limit: 99/h", "--nodes", "3")
	link.Cut()
	f.meetOutage()
	f.wantAdmitted(33, "during", 100, f.nodes...)
	link.Restore()
	// The other two never report, so this node waits for them as long as it may.
	f.nodes[0].WaitFor("the status page to show the catch-up", func() bool {
		return strings.Contains(get(t, f.nodes[0].adminURL).body, "Store is catching up")
	})
	f.awaitCaughtUp()
	f.wantAdmitted(99, "after", 100, f.nodes...)
	f.wantAdmitted(66, "during", 100, f.nodes...)
}

func aResetOutlastsAnOutage(t *testing.T) {
	link, store := behindLink(t)
	f := startFleet(t, 2, store, "limit: 100/30d")
	a, b := f.nodes[0], f.nodes[1]
	f.countEachOther()
	f.wantAdmitted(100, "ann", 100, a)
	b.reset(t, "ann")
	f.wantAdmitted(1, "ann", 1, a)
	link.Cut()
	f.meetOutage()
	f.wantAdmitted(99, "ann", 100, a)
}

func aLiftedBanStaysLifted(t *testing.T) {
	link, store := behindLink(t)
	f := startFleet(t, 2, store, "limit: 5/h, ban: 1d")
	a, b := f.nodes[0], f.nodes[1]
	f.countEachOther()
	f.wantAdmitted(5, "ann", 6, a)
	f.wantAdmitted(5, "bob", 6, a)
	b.reset(t, "ann")
	b.reset(t, "bob")
	a.WaitFor("the refusal to be forgotten", func() bool { return f.admitted("ann", 1, a) == 1 })
	link.Cut()
	f.meetOutage()
	f.wantAdmitted(2, "ann", 2, a)
	f.wantAdmitted(0, "bob", 1, a) // of whose reset this node has not heard
	link.Restore()
	f.awaitCaughtUp()
	f.wantStored(map[string]usage{"ann": {Used: 3, State: "ok"}, "bob": {State: "ok"}})
	f.wantAdmitted(1, "bob", 1, a)
}

func refusalsAfterAnOutageChargeNothing(t *testing.T) {
	link, store := behindLink(t)
	f := startFleet(t, 1, store, "limit: 5/h, ban: 1h")
	f.countEachOther()
	link.Cut()
	f.meetOutage()
	f.wantAdmitted(5, "ann", 6, f.nodes...)
	link.Restore()
	f.nodes[0].awaitLog("store is back", 1)
	f.wantAdmitted(0, "ann", 6, f.nodes...)
	f.awaitCaughtUp()
	f.wantStored(map[string]usage{"ann": {Used: 5, State: "banned"}})
}

func trueCostsReachTheStore(t *testing.T) {
	for _, policy := range []string{"local", "deny"} {
		working, finish := make(chan struct{}), make(chan struct{})
		app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				close(working)
				select {
				case <-finish:
				case <-t.Context().Done():
				}
			}
			w.Header().Set("X-Cost", "3000")
		}))
		t.Cleanup(app.Close)
		link, store := behindLink(t)
		rule := `limit: 10000/h, cost: {reserve: 500, settle: "header:X-Cost"}`
		f := startFleetFor(t, app.URL, 1, store, rule, "--store-failure", policy)
		var client sync.WaitGroup
		client.Go(func() { get(t, f.nodes[0].url+"/slow", from("ann")) })
		<-working
		link.Cut()
		f.meetOutage()
		close(finish)
		client.Wait()
		link.Restore()
		f.awaitCaughtUp()
		f.wantStored(map[string]usage{"ann": {Used: 3000, State: "ok"}})
	}
}

func settlementsElsewhereOutlastAnOutage(t *testing.T) {
	link, store := behindLink(t)
	rules := saveFile(t, "weir.yaml", "rules: {name: api, limit: 100000/h, cost: {reserve: 1000, settle: handler}}")
	flags := []string{"serve", "--config", rules, "--store", store, "--admin", "127.0.0.1:0"}
	a, b := startWeir(t, flags...), startWeir(t, flags...)
	question := `{"checks":[{"rule":"api","key":"` + addressOf("ann") + `"}]}`
	for range 50 {
		settlement := strings.Replace(receiptFor(t, a, question), "{", `{"cost":10,`, 1)
		send(t, http.MethodPost, b.url+"/v1/settle", settlement).is(t, 204)
	}
	if got := a.usage(t, "ann"); got != (usage{Used: 500, State: "ok"}) {
		t.Fatalf("got %+v, want 500 used", got)
	}
	link.Cut()
	if got := a.usage(t, "ann"); got != (usage{Used: 500, State: "ok", Degraded: true}) {
		t.Errorf("got %+v in the outage, want 500 used", got)
	}
}

func oneClusterNodeIsDownByItself(t *testing.T) {
	const clients = 30
	cluster := redistest.StartCluster(t, "--cluster-require-full-coverage", "no")
	f := startFleet(t, 1, cluster.URL(), "limit: 5/h", "--store-failure", "deny")
	node := f.nodes[0]
	countAdmitted := func() int64 {
		var admitted atomic.Int64
		var senders sync.WaitGroup
		for i := range clients {
			senders.Go(func() {
				if get(t, node.url, from(fmt.Sprint("user", i))).status == http.StatusOK {
					admitted.Add(1)
				}
			})
		}
		senders.Wait()
		return admitted.Load()
	}
	cluster.Nodes[1].Freeze()
	countAdmitted()
	node.awaitLog("store is down", 1)
	during := countAdmitted()
	cluster.Nodes[1].Thaw()
	f.awaitCaughtUp()
	after, outages := countAdmitted(), node.metric(t, "weir_store_outages_total")
	if during < clients/3 || during == clients || after != clients || outages != 1 {
		t.Errorf("of %d clients, %d were admitted in %d outages and %d afterwards; want about two thirds in one, and then all",
			clients, during, outages, after)
	}
}

func aStoppingNodeWritesItsNotes(t *testing.T) {
	link, store := behindLink(t)
	f := startFleet(t, 2, store, "limit: 10/h", "--nodes", "2")
	early, late := f.nodes[0], f.nodes[1]
	link.Cut()
	f.meetOutage()
	f.wantAdmitted(4, "ann", 2, f.nodes...)
	early.Signal(syscall.SIGTERM)
	must(t, early.Wait())
	mustContain(t, early.Output(), "will not learn of some usage: this node is stopping")
	link.Restore()
	late.awaitLog("store is back", 1)
	late.Signal(syscall.SIGTERM)
	must(t, late.Wait())
	f.wantStored(map[string]usage{"ann": {Used: 2, State: "ok"}})
}

func idleTimeoutsGoUnnoticed(t *testing.T) {
	redis := redistest.StartSecure(t)
	f := startFleet(t, 1, redis.URL(), "limit: 1000/h", "--store-failure", "deny")
	callers := slices.Repeat(f.nodes, 8)
	f.wantAdmitted(400, "ann", 50, callers...)
	redis.AwaitIdleTimeout()
	f.wantAdmitted(400, "ann", 50, callers...)
	get(t, f.nodes[0].adminURL+"/metrics").is(t, 200, "weir_store_errors_total 0\n", "weir_store_outages_total 0\n")
}

func TestAFloodOfRefusalsIsNoOutage(t *testing.T) {
	const requestsEach = 50
	f := startFleet(t, 2, redistest.Start(t).URL(), "limit: 100/h")
	flooded := f.nodes[1]
	f.wantAdmitted(100, "ann", 100, f.nodes[0])
	var refused atomic.Int64
	var connections sync.WaitGroup
	for range *floodConnections {
		conn, err := net.Dial("tcp", strings.TrimPrefix(flooded.url, "http://"))
		must(t, err)
		connections.Go(func() { refused.Add(countRefusals(conn, "ann", requestsEach)) })
	}
	connections.Wait()
	requests := *floodConnections * requestsEach
	calls, outages := flooded.metric(t, "weir_store_call_duration_seconds_count"), flooded.metric(t, "weir_store_outages_total")
	t.Logf("%d of %d requests were refused, with %d calls to the store and %d outages", refused.Load(), requests, calls, outages)
	if int(refused.Load()) != requests || calls > requests/5 || outages != 0 {
		t.Error("want all refused, few calls and no outage")
	}
}

// countRefusals sends n requests in turn on conn, and closes it.
func countRefusals(conn net.Conn, key string, n int) (refused int64) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * time.Minute))
	answers := bufio.NewReader(conn)
	for range n {
		fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n", from(key))
		response, err := http.ReadResponse(answers, nil)
		if err != nil {
			break
		}
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
		if response.StatusCode == http.StatusTooManyRequests {
			refused++
		}
	}
	return refused
}
