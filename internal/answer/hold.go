package answer

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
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
// holder is full, and as soon as the client leaves. Over HTTP/1 that shows only if
// no more than 64 KiB of the body has been sent.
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
		body := &earlyBody{ReadCloser: r.Body, filled: make(chan struct{}), arriving: r.Trailer, trailer: r.Trailer.Clone()}
		r = r.WithContext(ctx)
		r.Body, r.Trailer = body, body.trailer
		go body.fill()
		defer body.stop.Store(true)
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

	// Reaching the end fills in arriving, which the handler must not see change
	// until it has reached the end itself.
	arriving, trailer http.Header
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

func (b *earlyBody) Read(p []byte) (n int, err error) {
	<-b.filled
	if b.start.Len() > 0 {
		return b.start.Read(p)
	}
	if err = b.err; err == nil {
		n, err = b.ReadCloser.Read(p)
	}
	if err == io.EOF {
		maps.Copy(b.trailer, b.arriving)
	}
	return n, err
}
