package migrating

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/examples/internal/exampletest"
	"github.com/weir/weir/examples/internal/weirtest"
	"github.com/weir/weir/internal/testenv"
)

func startAPI(t *testing.T) (url string) {
	return exampletest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("password") == "guess" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
}

func save(t *testing.T, name, text string) (path string) {
	path = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func startGateway(t *testing.T, rules string) (url string) {
	addr := testenv.Addr(t)
	weirtest.Start(t, "proxy", "--config", save(t, "weir.yaml", rules), "--upstream", startAPI(t), "--listen", addr)
	return "http://" + addr
}

func startNginx(t *testing.T, config string) (url string) {
	addr := testenv.Addr(t)
	config = strings.NewReplacer("8080", addr, "http://127.0.0.1:3000", startAPI(t)).Replace(config)
	path := save(t, "nginx.conf", `daemon off; master_process off; pid nginx.pid; events {}
		http {
			access_log off; client_body_temp_path .; proxy_temp_path .;
			fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			`+config+"}")
	nginx := exec.Command(testenv.Program(t, "nginx", "/usr/sbin"), "-e", "stderr", "-p", filepath.Dir(path), "-c", path)
	testenv.Start(t, nginx).WaitListening(addr)
	return "http://" + addr
}

func TestTheRulesForExpress(t *testing.T) {
	url := startGateway(t, snippet(t, "yaml", "refund_on"))
	const client = "X-Forwarded-For: 203.0.113.7"
	for range 50 {
		exampletest.Get(t, url+"/api", client).Want(t, 200) // app.use matches the bare prefix too
		exampletest.Get(t, url+"/api/items", client).Want(t, 200)
	}
	exampletest.Get(t, url+"/api/items", client).Want(t, 429)
	exampletest.Get(t, url+"/api/items", "X-Forwarded-For: 203.0.113.8").Want(t, 200)

	for range 5 {
		exampletest.Post(t, url+"/login", "password=right", client).Want(t, 200)
		exampletest.Post(t, url+"/login", "password=guess", client).Want(t, 401)
	}
	exampletest.Post(t, url+"/login", "password=guess", client).Want(t, 429)
}

func TestTheRuleForNginxAdmitsTheSameBurst(t *testing.T) {
	nginx, weir := startNginx(t, snippet(t, "nginx", "nodelay")), startGateway(t, snippet(t, "yaml", "token-bucket"))
	for range 21 {
		exampletest.Get(t, nginx+"/api/items").Want(t, 200)
		exampletest.Get(t, weir+"/api/items").Want(t, 200)
	}
	exampletest.Get(t, nginx+"/api/items").Want(t, 503, "Retry-After: ")
	exampletest.Get(t, weir+"/api/items").Want(t, 429)
}
