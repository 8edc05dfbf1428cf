package httplimit_test

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/httplimit"
)

const (
	alice = "203.0.113.7:1000"
	bob   = "203.0.113.8:1000"
	proxy = "10.0.0.1:1000"
)

func newLimiter(t testing.TB, name string, limit weir.Limit, options ...weir.Option) *weir.Limiter {
	t.Helper()
	lim, err := weir.New(name, limit, options...)
	if err != nil {
		t.Fatal(err)
	}
	return lim
}

func perMinute(t testing.TB, count int64) *weir.Limiter {
	t.Helper()
	return newLimiter(t, "api", weir.PerMinute(count))
}

func used(t *testing.T, lim *weir.Limiter, key string) int64 {
	t.Helper()
	d, err := lim.Peek(context.Background(), key)
	if err != nil {
		t.Fatal(err)
	}
	return d.Used
}

func answerOK(http.ResponseWriter, *http.Request) {}

func guard(t testing.TB, lim *weir.Limiter, next http.HandlerFunc, options ...httplimit.Option) http.Handler {
	t.Helper()
	middleware, err := httplimit.New(lim, options...)
	if err != nil {
		t.Fatal(err)
	}
	return middleware(next)
}

// from makes a request. Each of more is a header, as in "Name: value", or a path.
func from(peer string, more ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = peer
	for _, text := range more {
		if strings.HasPrefix(text, "/") {
			r.URL.Path, r.URL.RawQuery, _ = strings.Cut(text, "?")
		} else {
			name, value, _ := strings.Cut(text, ": ")
			r.Header.Add(name, value)
		}
	}
	return r
}

func send(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func expect(t *testing.T, h http.Handler, r *http.Request, status int) *httptest.ResponseRecorder {
	t.Helper()
	w := send(h, r)
	if w.Code != status {
		t.Fatalf("%s %v %v: got %d %s, want %d", r.RemoteAddr, r.URL, r.Header, w.Code, w.Body, status)
	}
	return w
}

// expectHeaders takes "Name: value", where no value means no header.
func expectHeaders(t *testing.T, h http.Header, want ...string) {
	t.Helper()
	for _, line := range want {
		name, value, _ := strings.Cut(line, ":")
		if got := strings.Join(h.Values(name), "\n"); got != strings.TrimSpace(value) {
			t.Errorf("got %s: %q, want %s", name, got, line)
		}
	}
}

func newLog() (*bytes.Buffer, httplimit.Option) {
	log := new(bytes.Buffer)
	return log, httplimit.WithLogger(slog.New(slog.NewTextHandler(log, nil)))
}

// pipes is a network in memory, on which a real server and client can run under synctest.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// servePipes returns a transport that reaches h at any http:// URL.
func servePipes(t *testing.T, h http.Handler) *http.Transport {
	p := &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: h}
	go func() { _ = server.Serve(p) }()
	transport := &http.Transport{DialContext: p.dial, MaxIdleConnsPerHost: 1000}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		_ = server.Close()
	})
	return transport
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) Addr() net.Addr { return &net.UnixAddr{Name: "pipes"} }
