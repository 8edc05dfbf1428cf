package answer

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// DefaultMaxHeld keeps what held requests have read ahead to 256 MiB.
	DefaultMaxHeld = 4096

	readAheadBytes = 64 << 10
)

// ErrTooManyHeld is the error of a [Holder] that is full.
var ErrTooManyHeld = errors.New("too many requests are waiting for their turn")

// A Holder makes requests wait for their turn in a leaky bucket.
type Holder struct {
	Max  int // how many at once; 0 means DefaultMaxHeld
	held atomic.Int64
}

// Hold waits for d and returns the request to go on with. It fails at once if the
// holder is full, and as soon as the client leaves.
func (h *Holder) Hold(r *http.Request, d time.Duration) (*http.Request, error) {
	if d <= 0 {
		return r, nil
	}
	defer h.held.Add(-1)
	if h.held.Add(1) > int64(cmp.Or(h.Max, DefaultMaxHeld)) {
		return r, ErrTooManyHeld
	}
	ctx := r.Context()
	// net/http notices that an HTTP/1 client has left only once the body is read.
	if r.ProtoMajor == 1 && r.Body != nil && r.Body != http.NoBody {
		body := &earlyBody{ReadCloser: r.Body, filled: make(chan struct{})}
		go body.fill()
		defer body.stop.Store(true)
		r = r.WithContext(ctx)
		r.Body = body
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return r, ctx.Err()
}

// An earlyBody is a request's body whose start is read while the request waits.
type earlyBody struct {
	io.ReadCloser
	stop   atomic.Bool
	filled chan struct{} // closed when start and err pass from fill to Read
	start  bytes.Buffer
	err    error
}

func (b *earlyBody) fill() {
	defer close(b.filled)
	chunk := make([]byte, 4<<10)
	for b.err == nil && b.start.Len() < readAheadBytes && !b.stop.Load() {
		var n int
		n, b.err = b.ReadCloser.Read(chunk[:min(len(chunk), readAheadBytes-b.start.Len())])
		b.start.Write(chunk[:n])
	}
}

func (b *earlyBody) Read(p []byte) (int, error) {
	<-b.filled
	switch {
	case b.start.Len() > 0:
		return b.start.Read(p)
	case b.err != nil:
		return 0, b.err
	}
	return b.ReadCloser.Read(p)
}
