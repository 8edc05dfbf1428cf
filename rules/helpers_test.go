package rules_test

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/rules"
)

const client = "203.0.113.7"

var silent = rules.WithLogger(slog.New(slog.DiscardHandler))

// A site is an application behind some rules. The application answers with the
// status in X-Status, and echoes the target and the body.
type site struct {
	*rules.Set
	t       *testing.T
	handler http.Handler
	peer    string
}

func newSite(t *testing.T, text string, options ...rules.Option) *site {
	t.Helper()
	set, err := rules.Parse([]byte(text), append(options, silent)...)
	if err != nil {
		t.Fatal(err)
	}
	return siteOf(t, set)
}

func siteOf(t *testing.T, set *rules.Set) *site {
	return &site{Set: set, t: t, peer: client, handler: set.Middleware(http.HandlerFunc(echo))}
}

func echo(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Target", r.RequestURI)
	if status, err := strconv.Atoi(r.Header.Get("X-Status")); err == nil {
		w.WriteHeader(status)
	}
	_, _ = io.Copy(w, r.Body)
}

// from returns the site as another address sees it.
func (s *site) from(peer string) *site {
	other := *s
	other.peer = peer
	return &other
}

// send makes a request, such as "GET /a", as net/http reads it off the wire.
func (s *site) send(line string, headers ...string) reply {
	s.t.Helper()
	return s.sendBody(line, "", headers...)
}

func (s *site) sendBody(line, body string, headers ...string) reply {
	s.t.Helper()
	head := strings.Join(append([]string{line + " HTTP/1.1"}, headers...), "\r\n")
	if !strings.Contains(head, "\nHost:") {
		head += "\r\nHost: example.com"
	}
	if !strings.Contains(head, "\nTransfer-Encoding:") {
		head += fmt.Sprint("\r\nContent-Length: ", len(body))
	}
	r := readRequest(s.t, head+"\r\n\r\n"+body)
	r.RemoteAddr = s.peer
	w := httptest.NewRecorder()
	s.handler.ServeHTTP(w, r)
	return reply{w, s.t, fmt.Sprintf("%s %q %.60q", line, headers, body)}
}

func readRequest(t *testing.T, text string) *http.Request {
	t.Helper()
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
	must(t, err)
	return r
}

// passes counts how many of n equal requests reach the application.
func (s *site) passes(n int, line string, headers ...string) (passed int) {
	s.t.Helper()
	for range n {
		if s.send(line, headers...).Header().Get("X-Target") != "" {
			passed++
		}
	}
	return passed
}

type reply struct {
	*httptest.ResponseRecorder
	t       *testing.T
	request string
}

func (r reply) is(status int) reply {
	r.t.Helper()
	if r.Code != status {
		r.t.Errorf("%s: status %d, want %d: %.200s", r.request, r.Code, status, r.Body)
	}
	return r
}

func (r reply) has(name, value string) reply {
	r.t.Helper()
	if got := strings.Join(r.Header().Values(name), "\n"); got != value {
		r.t.Errorf("%s: %s is %q, want %q", r.request, name, got, value)
	}
	return r
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
