package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

// A fleet is gateways with one rule, on one store, under default settings.
type fleet struct {
	t     *testing.T
	flags []string
	nodes []*process
}

// startFleet takes the rule's fields, such as "limit: 5/h". It is keyed by address.
func startFleet(t *testing.T, size int, store, rule string, flags ...string) *fleet {
	t.Helper()
	app, _ := startApp(t)
	return startFleetFor(t, app, size, store, rule, flags...)
}

func startFleetFor(t *testing.T, app string, size int, store, rule string, flags ...string) *fleet {
	t.Helper()
	rules := saveFile(t, "weir.yaml", "trusted_proxies: [127.0.0.1]\nrules: {name: api, "+rule+"}")
	f := &fleet{t: t, flags: slices.Concat([]string{"proxy", "--upstream", app, "--config", rules, "--store", store, "--admin", "127.0.0.1:0"}, flags)}
	for range size {
		f.nodes = append(f.nodes, startWeir(t, f.flags...))
	}
	return f
}

// addressOf lets tests call their clients by name.
func addressOf(name string) string {
	hash := sha256.Sum256([]byte(name))
	return fmt.Sprintf("10.%d.%d.%d", hash[0], hash[1], hash[2])
}

func from(name string) (header string) { return "X-Forwarded-For: " + addressOf(name) }

// admitted sends n requests for a key to each of the nodes, side by side, and
// returns how many were admitted. All others must be refused.
func (f *fleet) admitted(key string, n int, nodes ...*process) int {
	f.t.Helper()
	var admitted atomic.Int64
	var senders sync.WaitGroup
	for _, node := range nodes {
		senders.Go(func() {
			for range n {
				switch r := get(f.t, node.url, from(key)); r.status {
				case http.StatusOK:
					admitted.Add(1)
				case http.StatusTooManyRequests:
				default:
					f.t.Errorf("%s got status %d: %s", key, r.status, r.body)
					return
				}
			}
		})
	}
	senders.Wait()
	return int(admitted.Load())
}

// wantAdmitted ends the test unless [fleet.admitted] gives want.
func (f *fleet) wantAdmitted(want int, key string, n int, nodes ...*process) {
	f.t.Helper()
	if got := f.admitted(key, n, nodes...); got != want {
		f.t.Fatalf("%d of %d were admitted for %s, want %d", got, n*len(nodes), key, want)
	}
}

// busyUntil gives every node traffic from other clients until each has a metric at
// the value. An idle node makes no calls, and so learns nothing.
func (f *fleet) busyUntil(metric string, value int) {
	f.t.Helper()
	round := 0
	testenv.WaitFor(f.t, fmt.Sprint(metric, " to be ", value, " on every node"), func() bool {
		round++
		var senders sync.WaitGroup
		for _, node := range f.nodes {
			for i := range 8 { // enough to reach every server of a Cluster soon
				senders.Go(func() { get(f.t, node.url, from(fmt.Sprint("passer-by-", round, "-", i))) })
			}
		}
		senders.Wait()
		return !slices.ContainsFunc(f.nodes, func(node *process) bool { return node.metric(f.t, metric) != value })
	})
}

func (f *fleet) countEachOther() { f.t.Helper(); f.busyUntil("weir_store_nodes", len(f.nodes)) }

func (f *fleet) meetOutage() { f.t.Helper(); f.busyUntil("weir_store_up", 0) }

// awaitCaughtUp waits until nothing of an outage or a loss is left on any node.
func (f *fleet) awaitCaughtUp() {
	f.t.Helper()
	for _, node := range f.nodes {
		node.WaitFor("the store to catch up", func() bool { return testenv.IsCaughtUp(node.adminURL) })
	}
}

type usage struct {
	Used     int
	State    string
	Degraded bool
}

// usage returns what a node says of a key.
func (p *process) usage(t *testing.T, key string) usage {
	t.Helper()
	var report struct{ Usage []usage }
	shown := send(t, http.MethodPost, p.adminURL+"/v1/keys/show", `{"id":"`+addressOf(key)+`"}`, "Content-Type: application/json").is(t, 200)
	must(t, json.Unmarshal([]byte(shown.body), &report))
	if len(report.Usage) == 0 {
		return usage{State: "ok"}
	}
	return report.Usage[0]
}

// wantStored asks a new node, which knows only what the store does.
func (f *fleet) wantStored(want map[string]usage) {
	f.t.Helper()
	newcomer := startWeir(f.t, append(slices.Clip(f.flags), "--store-timeout", "10s")...)
	defer newcomer.Kill()
	for key, usage := range want {
		if got := newcomer.usage(f.t, key); got != usage {
			f.t.Errorf("the store has %+v for %s, want %+v", got, key, usage)
		}
	}
}

func (p *process) reset(t *testing.T, key string) {
	t.Helper()
	send(t, http.MethodPost, p.adminURL+"/v1/keys/reset", `{"id":"`+addressOf(key)+`"}`, "Content-Type: application/json").is(t, 200)
}

func (p *process) metric(t *testing.T, name string) int {
	t.Helper()
	value, isThere := testenv.Metrics(p.adminURL)[name]
	if !isThere {
		t.Fatalf("the node gave no %s", name)
	}
	return int(value)
}
