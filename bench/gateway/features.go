package main

import (
	"cmp"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/envoytest"
	"github.com/weir/weir/internal/testenv/pgtest"
	"github.com/weir/weir/internal/testenv/redistest"
)

// A feature is one rule, timed through every door that can apply it, on every store.
type feature struct {
	name     string
	rule     string // its settings, besides its name
	path     string
	body     string // a Lua expression of n and padding; "" means a GET
	settling string // the further members of a JSON caller's /v1/settle; "" means that it makes none
	asking   string // those of its /v1/allow
	records  bool
}

const (
	byAPIKey   = "key: 'header:X-Key', trust_key: true, "
	roomyLimit = "limit: " + roomy
	modelPath  = "/v1/chat/completions"
)

var features = []feature{
	{name: "a limit", rule: byAPIKey + roomyLimit},
	{name: "exceptions", rule: byAPIKey + roomyLimit + ", match: {query: {page: '*'}}, except: [{path: /poll}, {ips: [192.0.2.0/24]}]"},
	{name: "records", rule: byAPIKey + "limit: [1/min, 1/calendar-month], plans: {pro: [1000000/min, 1000000000/calendar-month]}", records: true},
	{
		name: "login", rule: "key: 'body:email', trust_key: true, limit: 1000/min, ban: [15m, 1h], refund_on: [200]", path: "/login",
		body: `'{"email":"user' .. n .. '@example.com","note":"' .. padding .. '"}'`, settling: `"status":200`,
	},
	{name: "count_on", rule: byAPIKey + "limit: 50/min, count_on: [404], ban: [10m, 1h]", settling: `"status":200`},
	{name: "in flight", rule: byAPIKey + roomyLimit + ", in_flight: 100", asking: `,"lease_ms":10000`, settling: `"status":200`},
	{name: "true cost", rule: byAPIKey + roomyLimit + ", cost: {reserve: 10, settle: 'header:X-Cost'}", settling: `"cost":7`},
	{
		name: "tokens", rule: byAPIKey + roomyLimit + ", cost: llm", path: modelPath, settling: `"cost":7`,
		body: `'{"model":"m","max_tokens":100,"messages":[{"role":"user","content":"' .. padding .. '"}]}'`,
	},
}

// A size is how much there is of everything.
type size struct{ keys, otherRules, bodyBytes int }

var usual, tenfold = size{10_000, 10, 1000}, size{100_000, 100, 10_000}

// A trial is a feature at one size, on one store.
type trial struct {
	feature
	size
	startStore func(testing.TB) (flags []string)
}

func inMemory(testing.TB) []string     { return nil }
func onRedis(t testing.TB) []string    { return []string{"--store", redistest.Start(t).URL()} }
func onPostgres(t testing.TB) []string { return []string{"--store", pgtest.Start(t).URL()} }

func featureWorks() []work {
	var all []work
	for _, f := range features {
		all = append(all, f.through("gateway", trial.gateway), f.through("ext_proc", trial.extProc), f.through("JSON", trial.json))
		if f.settling == "" {
			all = append(all, f.through("forward auth", trial.forwardAuth))
		}
	}
	return all
}

func (f feature) through(name string, door func(trial, *lab) target) work {
	on := func(name string, s size, store func(testing.TB) []string) contender {
		return contender{name, func(l *lab) target { return door(trial{f, s, store}, l) }}
	}
	return work{name: f.name + ", " + name, contenders: []contender{
		on("memory", usual, inMemory), on("memory, tenfold", tenfold, inMemory),
		on("Redis", usual, onRedis), on("Redis, tenfold", tenfold, onRedis),
		on("PostgreSQL", usual, onPostgres), on("PostgreSQL, tenfold", tenfold, onPostgres),
	}}
}

// start runs a node with the trial's rules and records, and returns its address.
func (t trial) start(l *lab, args ...string) string {
	var rules strings.Builder
	fmt.Fprintf(&rules, "rules:\n  - {name: tried, %s}\n", t.rule)
	for i := range t.otherRules {
		fmt.Fprintf(&rules, "  - {name: other-%d, match: {path: /other/%[1]d/*}, limit: 100/min}\n", i)
	}
	addr, admin := testenv.Addr(l.t), testenv.Addr(l.t)
	args = append(args, "--config", l.save("weir.yaml", rules.String()), "--listen", addr, "--admin", admin)
	l.run(admin, exec.Command(l.weir, append(args, t.startStore(l.t)...)...))
	if t.records {
		t.importRecords(l, admin)
	}
	l.afterwards = append(l.afterwards, func() { l.checkTried(admin) })
	return addr
}

// checkTried fails unless the requests fell under the rule.
func (l *lab) checkTried(admin string) {
	metrics := testenv.Metrics("http://" + admin)
	if metrics[`weir_decisions_total{outcome="allowed",rule="tried"}`] == 0 {
		l.t.Fatalf("the rule decided nothing: %v", metrics)
	}
}

func (t trial) importRecords(l *lab, admin string) {
	var rows strings.Builder
	rows.WriteString("value,plan,anchor\n")
	for n := range t.keys {
		fmt.Fprintf(&rows, "customer-%d,pro,2026-01-%02d\n", n, n%28+1)
	}
	output, err := exec.Command(l.weir, "key", "import", l.save("customers.csv", rows.String()), "--admin", admin).CombinedOutput()
	if err != nil {
		l.t.Fatalf("importing records: %v\n%s", err, output)
	}
}

// requests returns the trial's own, from each key in turn.
func (t trial) requests(l *lab, addr string) target {
	request := `return wrk.format("GET", nil, {["X-Key"] = "customer-" .. n})`
	if t.body != "" {
		request = fmt.Sprintf(`padding = padding or string.rep("some text ", %d)
			return wrk.format("POST", nil, {["X-Key"] = "customer-" .. n, ["Content-Type"] = "application/json"}, %s)`, t.bodyBytes/10, t.body)
	}
	return target{url: "http://" + addr + cmp.Or(t.path, "/items") + "?page=2", args: []string{"-s", l.inTurn(t.keys, request)}}
}

func (t trial) gateway(l *lab) target {
	return t.requests(l, t.start(l, "proxy", "--upstream", "http://"+l.upstream))
}

func (t trial) extProc(l *lab) target {
	to := envoytest.Addresses{App: l.upstream, GRPC: testenv.Addr(l.t)}
	to.Weir = t.start(l, "serve", "--grpc", to.GRPC)
	return t.requests(l, envoytest.Start(l.t, "ext_proc", to))
}

func (t trial) forwardAuth(l *lab) target {
	script := l.inTurn(t.keys, `return wrk.format("GET", nil, {["X-Key"] = "customer-" .. n, ["X-Forwarded-For"] = address,
		["X-Forwarded-Method"] = "GET", ["X-Forwarded-Host"] = "api.test", ["X-Forwarded-Uri"] = "/items?page=2"})`)
	return target{url: "http://" + t.start(l, "serve") + "/v1/auth", args: []string{"-s", script}}
}

// json asks, and then settles each receipt if the feature needs that.
func (t trial) json(l *lab) target {
	ask := fmt.Sprintf(`
		local receipt = table.remove(receipts)
		if receipt then return wrk.format("POST", "/v1/settle", nil, '{"receipt":"' .. receipt .. '",%s}') end
		return wrk.format("POST", "/v1/allow", nil, '{"checks":[{"rule":"tried","key":"customer-' .. n .. '","cost":10}]%s}')`, t.settling, t.asking)
	prelude, calls := "receipts = {}\n", 1
	if t.settling != "" {
		prelude += `response = function(_, _, body) receipts[#receipts + 1] = body:match('"receipt":"([^"]+)"') end`
		calls = 2
	}
	return target{url: "http://" + t.start(l, "serve"), args: []string{"-s", l.inTurn(t.keys, ask, prelude)}, calls: calls}
}
