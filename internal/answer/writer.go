package answer

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// A Writer adds a [Report] to a response at its final status. By then the handler
// has set its own headers, and no 103 Early Hints can clear ours. It serves one
// response, and must not be copied once in use.
type Writer struct {
	http.ResponseWriter
	Report Report

	// OnStatus, if set, is called once, before the final status is sent, so that a
	// refund is made by the time the client can ask again. A hijack counts as 101.
	// It is not called if the handler panics, or the client leaves, before any status.
	OnStatus func(status int)

	room      room
	committed bool
}

// Serve runs next with w as its ResponseWriter.
func (w *Writer) Serve(next http.Handler, r *http.Request) {
	defer w.commit(noStatus) // for whoever recovers a panic and answers
	next.ServeHTTP(w, r)
	if !w.committed && r.Context().Err() == nil {
		w.commit(http.StatusOK)
	}
}

const noStatus = 0

func (w *Writer) commit(status int) {
	if w.committed {
		return
	}
	w.committed = true
	if w.OnStatus != nil && status != noStatus {
		w.OnStatus(status)
	}
	if w.Report.Tightest.Limiter != nil {
		w.Report.write(w.Header(), &w.room)
	}
}

// WriteHeader implements [http.ResponseWriter].
func (w *Writer) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.commit(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

// Write implements [http.ResponseWriter].
func (w *Writer) Write(b []byte) (int, error) {
	w.commit(http.StatusOK)
	return w.ResponseWriter.Write(b)
}

// WriteString implements [io.StringWriter].
func (w *Writer) WriteString(s string) (int, error) {
	w.commit(http.StatusOK)
	return io.WriteString(w.ResponseWriter, s)
}

// ReadFrom implements [io.ReaderFrom], which lets net/http send files without copying.
func (w *Writer) ReadFrom(src io.Reader) (int64, error) {
	var head int64
	if !w.committed {
		// If src fails before its first byte, the handler can still choose a status.
		const sniffBytes = 512
		var err error
		if head, err = io.Copy(struct{ io.Writer }{w}, io.LimitReader(src, sniffBytes)); err != nil || head < sniffBytes {
			return head, err
		}
	}
	rest, err := io.Copy(w.ResponseWriter, src)
	return head + rest, err
}

// Flush implements [http.Flusher].
func (w *Writer) Flush() { _ = w.FlushError() }

// FlushError is the Flush that [http.ResponseController] calls.
func (w *Writer) FlushError() error {
	w.commit(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Hijack implements [http.Hijacker].
func (w *Writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.commit(http.StatusSwitchingProtocols)
	}
	return conn, buffered, err
}

// Unwrap lets [http.ResponseController] reach deadlines and full duplex.
func (w *Writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
