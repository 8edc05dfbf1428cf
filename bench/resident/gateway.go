package main

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
)

// keysPerRequest is how many rules count a request to /fill, so that few requests fill the store.
const keysPerRequest = 16

// A gateway is a running weir serve, which is asked through forward auth.
type gateway struct {
	t           testing.TB
	process     *testenv.Process
	addr, admin string
	memoryMiB   int
	redis       *redistest.Server // or nil
	addresses   atomic.Int64      // made up so far
	requests    atomic.Int64
}

func startGateway(t testing.TB, weir string, w work) *gateway {
	var rules strings.Builder
	rules.WriteString("rules:\n- {name: plain, match: {path: /plain}, limit: 1000/day}\n")
	for i := range keysPerRequest {
		fmt.Fprintf(&rules, "- {name: fill%d, match: {path: /fill}, limit: 1000/day}\n", i)
	}
	config := filepath.Join(t.TempDir(), "weir.yaml")
	if err := os.WriteFile(config, []byte(rules.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	g := &gateway{t: t, addr: testenv.Addr(t), admin: testenv.Addr(t), memoryMiB: w.memoryMiB}
	args := []string{"serve", "--config", config, "--listen", g.addr, "--admin", g.admin, "--trusted-proxies", "127.0.0.1", "--memory", fmt.Sprint(w.memoryMiB, "MiB")}
	if w.store == withRedis {
		g.redis = redistest.Start(t)
		args = append(args, "--store", g.redis.URL())
	}
	g.process = testenv.Start(t, exec.Command(weir, args...))
	g.process.WaitListening(g.addr)
	return g
}

func (g *gateway) stop() {
	g.process.Kill()
	if g.redis != nil {
		g.redis.Stop()
	}
}

func (g *gateway) peakMiB() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.process.Pid()))
	if err != nil {
		g.t.Fatal(err)
	}
	match := regexp.MustCompile(`VmHWM:\s+(\d+) kB`).FindSubmatch(status)
	if match == nil {
		g.t.Fatalf("no peak is in %s", status)
	}
	kiB, _ := strconv.Atoi(string(match[1])) // it is all digits
	return kiB >> 10
}

func (g *gateway) metric(name string) int {
	value, isThere := testenv.Metrics("http://" + g.admin)[name]
	if !isThere {
		g.t.Fatalf("the gateway gave no %s", name)
	}
	return int(value)
}

// A client is one connection to the gateway.
type client struct {
	net.Conn
	gateway *gateway
	answers *bufio.Reader
}

func (g *gateway) dial() *client {
	conn, err := net.Dial("tcp", g.addr)
	if err != nil {
		g.t.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(5 * time.Minute))
	return &client{conn, g, bufio.NewReader(conn)}
}

// ask sends a request for path from each of count made-up addresses, all at once,
// and fails unless every one is admitted.
func (c *client) ask(path string, firstAddress, count int) {
	var requests []byte
	for n := firstAddress; n < firstAddress+count; n++ {
		requests = fmt.Appendf(requests, "GET /v1/auth HTTP/1.1\r\nHost: localhost\r\nX-Forwarded-Method: GET\r\n"+
			"X-Forwarded-Host: site.test\r\nX-Forwarded-Uri: %s\r\nX-Forwarded-For: 10.%d.%d.%d\r\n\r\n", path, byte(n>>16), byte(n>>8), byte(n))
	}
	t := c.gateway.t
	if _, err := c.Write(requests); err != nil {
		t.Fatal(err)
	}
	for range count {
		resp, err := http.ReadResponse(c.answers, nil)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if resp.StatusCode >= http.StatusMultipleChoices {
			t.Fatalf("a request for %s got %s", path, resp.Status)
		}
	}
	c.gateway.requests.Add(int64(count))
}
