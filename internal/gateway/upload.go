package gateway

import (
	"io"
	"net/http"
	"net/http/httputil"
	"sync/atomic"
	"time"
)

// An upload is a request's body that remembers how it ended.
type upload struct {
	io.ReadCloser
	untaken  *time.Timer // runs while the upstream, rather than the client, is awaited
	patience time.Duration
	complete atomic.Bool
	failure  atomic.Pointer[uploadError]
}

func (u *upload) Read(p []byte) (int, error) {
	u.untaken.Stop()
	n, err := u.ReadCloser.Read(p)
	if err == io.EOF {
		u.complete.Store(true)
	} else if err != nil {
		u.failure.Store(&uploadError{err})
	}
	u.untaken.Reset(u.patience)
	return n, err
}

func isUploading(outbound *http.Request) bool {
	body, ok := outbound.Body.(*upload)
	return ok && !body.complete.Load()
}

func closeIfUploading(response *http.Response) error {
	if response.StatusCode != http.StatusSwitchingProtocols && isUploading(response.Request) {
		closeAfterAnswer(response.Header, response.Request)
	}
	return nil
}

// closeAfterAnswer is for an answer that begins before the request's body has
// ended. Over HTTP/1, the rest of that body could pass for the next request.
func closeAfterAnswer(h http.Header, r *http.Request) {
	if r.ProtoMajor == 1 {
		h.Set("Connection", "close")
	}
}

// keepTrailers forwards the trailers that the client announced. ReverseProxy
// copies only their names, since the values have yet to arrive.
func keepTrailers(p *httputil.ProxyRequest) {
	for name := range p.Out.Trailer {
		if !isToken(name) || isForwarding(name) || name == "Forwarded" {
			delete(p.Out.Trailer, name)
		}
	}
	if len(p.Out.Trailer) > 0 && p.Out.Body != nil {
		p.Out.ContentLength, p.Out.TransferEncoding = -1, []string{"chunked"} // HTTP/1 has no other place for them
		p.Out.Body = &trailedBody{ReadCloser: p.Out.Body, in: p.In.Trailer, out: p.Out.Trailer}
	}
}

type trailedBody struct {
	io.ReadCloser
	in, out http.Header
}

func (b *trailedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		for name := range b.out {
			b.out[name] = b.in[name]
		}
	}
	return n, err
}
