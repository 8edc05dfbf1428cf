package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

const (
	expressExample = "../examples/express/"
	asJSON         = "Content-Type: application/json"
)

var installExpress = sync.OnceValues(func() ([]byte, error) {
	cmd := exec.Command("npm", "ci", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
	cmd.Dir = expressExample
	return cmd.CombinedOutput()
})

// startNode runs a script that listens on $PORT, and returns its URL.
func startNode(t *testing.T, script string, env ...string) string {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "node"), script)
	testenv.Program(t, "npm")
	if output, err := installExpress(); err != nil {
		testenv.Missing(t, fmt.Sprintf("Express (\"npm ci\" failed: %v\n%s)", err, output))
	}
	port := testenv.Port(t)
	cmd.Env = append(append(os.Environ(), env...), "PORT="+strconv.Itoa(port))
	testenv.Start(t, cmd).WaitListening(testenv.Loopback(port))
	return "http://" + testenv.Loopback(port)
}

func startExpress(t *testing.T) string { return startNode(t, "testdata/api.mjs") }

func login(t *testing.T, url, email, password string, headers ...string) reply {
	t.Helper()
	return send(t, http.MethodPost, url, `{"email":"`+email+`","password":"`+password+`"}`, append(headers, asJSON)...)
}

func TestGatewayAdmitsAHundredAndRefusesTheNext(t *testing.T) {
	gateway := startWeir(t, "proxy", "--limit", "100/min", "--upstream", startExpress(t))
	for left := 99; left >= 0; left-- {
		get(t, gateway.url+"/a%2Fb?x=1;y").is(t, 200, `"url":"/a%2Fb?x=1;y"`).has(t, "X-RateLimit-Remaining", strconv.Itoa(left))
	}
	refusal := get(t, gateway.url).is(t, 429, `"error":"Too Many Requests"`, `"rule":"default"`, `"key_id":"127.0.0.1"`)
	if seconds, _ := strconv.Atoi(refusal.header.Get("Retry-After")); seconds < 1 || seconds > 61 {
		t.Errorf("Retry-After is %q", refusal.header.Get("Retry-After"))
	}
}

func TestExpressLoginIsLimitedByAccount(t *testing.T) {
	app := startExpress(t)
	gateway := startWeir(t, "proxy", "--upstream", app, "--config", saveFile(t, "weir.yaml", `
rules:
  - {name: everyone, limit: 600/min}
  - {name: account, match: {methods: POST, path: /login}, key: 'body:email', limit: 3/h, refund_on: 204}`))
	for range 5 {
		login(t, gateway.url+"/login", "ann@example.com", "sesame").is(t, 204)
	}
	// Express takes each of these for /login.
	for _, path := range []string{"/login", "/LOGIN/", "/login?x=1"} {
		login(t, gateway.url+path, "Ann@example.com", "guess").is(t, 401)
	}
	login(t, gateway.url+"/Login", "ann@example.com", "sesame").is(t, 429, `"rule":"account"`)
	login(t, gateway.url+"/login", "bob@example.com", "sesame").is(t, 204)
	get(t, app+"/logins").is(t, 200, "9")
}

func TestExpressMiddlewareExample(t *testing.T) {
	service := startWeir(t, "serve", "--config", expressExample+"weir.yaml", "--api-token", token)
	app := startNode(t, expressExample+"app.js", "WEIR_URL="+service.url, "WEIR_API_TOKEN="+token)
	get(t, app).is(t, 200, "Hello").has(t, "X-RateLimit-Remaining", "599")
	for range 7 {
		login(t, app+"/login", "ann@example.com", "sesame").is(t, 204)
	}
	for range 5 {
		login(t, app+"/login", "ANN@example.com", "guess").is(t, 401)
	}
	refusal := login(t, app+"/login", "ann@example.com", "sesame").is(t, 429, `"rule":"login"`, `"key_id":"k_`)
	if refusal.header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	service.Kill()
	get(t, app).is(t, 500)
}
