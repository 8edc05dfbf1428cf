package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
)

const token = "0123456789abcdef"

// workDir holds what all the tests share.
var workDir string

func TestMain(m *testing.M) {
	var err error
	if workDir, err = os.MkdirTemp("", "weir-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(workDir)
	m.Run()
}

var build = sync.OnceValues(func() ([]byte, error) {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", filepath.Join(workDir, "weir"), "./cmd/weir")
	cmd.Dir = ".."
	return cmd.CombinedOutput()
})

// weirBinary returns the path of the binary, which it builds once.
func weirBinary(t *testing.T) string {
	t.Helper()
	if output, err := build(); err != nil {
		t.Fatalf("building weir: %v\n%s", err, output)
	}
	return filepath.Join(workDir, "weir")
}

// runWeir runs a command that ends by itself.
func runWeir(t *testing.T, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	binary := weirBinary(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

// A process is a weir that serves until the test ends.
type process struct {
	*testenv.Process
	url      string
	adminURL string // "" without an admin listener
}

var listeningLine = regexp.MustCompile(`msg=listening url=(\S+)(?: admin=(\S+))?.*\n`)

// startWeir runs a command that serves, on a free port, and waits until it does.
func startWeir(t *testing.T, args ...string) *process {
	t.Helper()
	p := &process{Process: testenv.Start(t, exec.Command(weirBinary(t), append(args, "--listen", "127.0.0.1:0")...))}
	p.WaitFor("weir to listen", func() bool { return listeningLine.MatchString(p.Output()) })
	line := listeningLine.FindStringSubmatch(p.Output())
	p.url, p.adminURL = line[1], line[2]
	return p
}

// awaitLog waits until the process has logged text the given number of times.
func (p *process) awaitLog(text string, times int) {
	p.WaitFor(fmt.Sprintf("%d of %q in the log", times, text), func() bool { return strings.Count(p.Output(), text) >= times })
}

type reply struct {
	status int
	header http.Header
	body   string
}

var client = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}

// newRequest takes headers written as "Name: value".
func newRequest(t *testing.T, method, url, body string, headers ...string) *http.Request {
	request := httptest.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if request.RequestURI = ""; body == "" {
		request.Body = http.NoBody
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	return request
}

// send is safe in any goroutine. A failure gives status 0.
func send(t *testing.T, method, url, body string, headers ...string) reply {
	t.Helper()
	response, err := client.Do(newRequest(t, method, url, body, headers...))
	if err != nil {
		t.Error(err)
		return reply{}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Error(err)
	}
	return reply{response.StatusCode, response.Header, string(text)}
}

func get(t *testing.T, url string, headers ...string) reply {
	t.Helper()
	return send(t, http.MethodGet, url, "", headers...)
}

// is ends the test unless the reply has the status, and a body with each of the texts.
func (r reply) is(t *testing.T, status int, texts ...string) reply {
	t.Helper()
	if r.status != status {
		t.Fatalf("status %d, want %d\n%v\n%s", r.status, status, r.header, r.body)
	}
	mustContain(t, r.body, texts...)
	return r
}

// has checks that a header has one line, with the value.
func (r reply) has(t *testing.T, name, value string) reply {
	t.Helper()
	if got := r.header.Values(name); len(got) != 1 || got[0] != value {
		t.Fatalf("%s is %q, want %q", name, got, value)
	}
	return r
}

// startApp runs an upstream that counts its requests and answers with their headers and body.
func startApp(t *testing.T) (url string, requests *atomic.Int64) {
	t.Helper()
	requests = new(atomic.Int64)
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, _ := io.ReadAll(r.Body)
		_ = r.Header.Write(w)
		_, _ = w.Write(body)
	}))
	t.Cleanup(app.Close)
	return app.URL, requests
}

func mustContain(t *testing.T, whole string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(whole, text) {
			t.Fatalf("no %q in:\n%s", text, whole)
		}
	}
}

// saveFile writes a file in a new temporary directory and returns its path.
func saveFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}
