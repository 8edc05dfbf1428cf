package gateway

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/server"
)

const (
	maxConnectTime = 10 * time.Second
	maxIdleConns   = 1024 // net/http's 2 would mean a new connection for most requests
	// Node.js closes idle connections after 5 s. Closing first keeps a request
	// from being written to a connection that the upstream is closing.
	idleConnTimeout = 4 * time.Second
)

// A transport reports, when a request fails, how far it got and whose fault it was.
type transport struct {
	http.Transport
	pool    *pool // for simple requests; nil unless the upstream is plain HTTP/1
	timeout time.Duration
}

func newTransport(c Config) *transport {
	dialer := &net.Dialer{Timeout: min(c.Timeout, maxConnectTime)}
	t := &transport{timeout: c.Timeout, Transport: http.Transport{ // with no Proxy, so HTTP_PROXY diverts nothing
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return server.BoundWrites(conn, c.Timeout), nil
		},
		TLSHandshakeTimeout:    dialer.Timeout,
		ResponseHeaderTimeout:  c.Timeout,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: maxResponseHeaderBytes,
		MaxIdleConnsPerHost:    maxIdleConns,
		IdleConnTimeout:        idleConnTimeout,
		DisableCompression:     true, // encodings are between the client and the upstream
		Protocols:              new(http.Protocols),
	}}
	isH2C := c.Upstream.Scheme == "h2c"
	t.Protocols.SetHTTP1(!isH2C)
	t.Protocols.SetHTTP2(!isH2C)
	t.Protocols.SetUnencryptedHTTP2(isH2C)
	if c.Upstream.Scheme == "http" && canCheckIdleConns {
		t.pool = &pool{addr: net.JoinHostPort(c.Upstream.Hostname(), cmp.Or(c.Upstream.Port(), "80")), dialer: dialer, stall: c.Timeout}
	}
	return t
}

// An unreachedError means that no byte of the request was sent.
type unreachedError struct{ error }

// An uploadError means that the client did not deliver its body.
type uploadError struct{ error }

func (e unreachedError) Unwrap() error { return e.error }
func (e uploadError) Unwrap() error    { return e.error }

// RoundTrip changes r, which ReverseProxy has made for this one call, along
// with its trace.
func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	var body *upload
	if r.Body != nil {
		body = &upload{ReadCloser: r.Body}
		r.Body = body
	}
	if t.pool != nil && isSimple(r) {
		return t.sendSimple(r)
	}

	// A failure to dial does not prove that nothing was sent: net/http dials
	// again after a connection dies with the request on it.
	var connected atomic.Bool
	httptrace.ContextClientTrace(r.Context()).GotConn = func(httptrace.GotConnInfo) { connected.Store(true) }
	response, err := t.Transport.RoundTrip(r)
	switch {
	case err == nil:
		return response, nil
	case body != nil && body.failure.Load() != nil:
		return nil, *body.failure.Load()
	case !connected.Load():
		return nil, unreachedError{err}
	}
	return nil, err
}

// An upload is a request's body that remembers how it ended.
type upload struct {
	io.ReadCloser
	complete atomic.Bool
	failure  atomic.Pointer[uploadError]
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	if err == io.EOF {
		u.complete.Store(true)
	} else if err != nil {
		u.failure.Store(&uploadError{err})
	}
	return n, err
}

// closeIfUploading ends the client's connection after an answer that began
// before its body ended, since the rest of that body may never be read.
func closeIfUploading(response *http.Response) error {
	if response.StatusCode != http.StatusSwitchingProtocols {
		closeAfterAnswer(response.Header, response.Request)
	}
	return nil
}

func closeAfterAnswer(h http.Header, outbound *http.Request) {
	if body, ok := outbound.Body.(*upload); ok && outbound.ProtoMajor == 1 && !body.complete.Load() {
		h.Set("Connection", "close")
	}
}
