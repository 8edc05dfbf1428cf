package answer

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"time"
)

// Serve runs next, and adds the report to its response at the final status. By then
// the handler has set its own headers, and no 103 Early Hints can clear ours.
func (r *Report) Serve(next http.Handler, w http.ResponseWriter, req *http.Request) {
	r.newResponse(sinceEpoch()).serve(next, w, req)
}

// A Writer serves one request whose status may change its [Report].
type Writer struct {
	ResponseWriter http.ResponseWriter
	Report         Report

	// OnStatus, if set, is called once, before the final status is sent, so that a
	// refund is made by the time the client can ask again. A hijack counts as 101.
	//
	// It is not called if the handler writes nothing. That need not mean 200: some
	// frameworks answer errors after the middleware returns, or through another writer.
	OnStatus func(status int)

	response response
	decided  time.Duration // since the Unix epoch
}

// Serve is [Report.Serve] with the report as OnStatus leaves it.
func (w *Writer) Serve(next http.Handler, r *http.Request) {
	if w.OnStatus == nil {
		w.Report.Serve(next, w.ResponseWriter, r)
		return
	}
	w.response.writer, w.decided = w, sinceEpoch()
	w.response.serve(next, w.ResponseWriter, r)
}

// A response is the ResponseWriter that a handler is given.
type response struct {
	http.ResponseWriter

	// What is to be done at the final status. All are nil once it is.
	legacy *legacyValues
	lists  *listValues
	writer *Writer // if the headers depend on the status
}

func (w *response) isPending() bool { return w.legacy != nil || w.lists != nil || w.writer != nil }

func (w *response) serve(next http.Handler, inner http.ResponseWriter, r *http.Request) {
	w.ResponseWriter = inner
	defer w.commit(noStatus) // also for whoever recovers a panic and answers
	next.ServeHTTP(w, r)
}

const noStatus = 0

func (w *response) commit(status int) {
	if writer := w.writer; writer != nil {
		if w.writer = nil; status != noStatus {
			writer.OnStatus(status)
		}
		writer.Report.setHeaders(w.Header(), writer.decided)
	} else if w.isPending() {
		w.setHeaders(w.Header())
		w.legacy, w.lists = nil, nil
	}
}

func (w *response) setHeaders(h http.Header) {
	isEmpty := len(h) == 0
	if w.legacy != nil {
		w.legacy.set(h, isEmpty)
	}
	if w.lists != nil {
		w.lists.set(h, isEmpty)
	}
}

// WriteHeader implements [http.ResponseWriter].
func (w *response) WriteHeader(status int) {
	if IsFinal(status) {
		w.commit(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

// IsFinal reports whether status is a response's own, and not one sent ahead of it.
func IsFinal(status int) bool {
	return status >= http.StatusOK || status == http.StatusSwitchingProtocols
}

// Write implements [http.ResponseWriter].
func (w *response) Write(b []byte) (int, error) {
	w.commit(http.StatusOK)
	return w.ResponseWriter.Write(b)
}

// WriteString implements [io.StringWriter].
func (w *response) WriteString(s string) (int, error) {
	w.commit(http.StatusOK)
	return io.WriteString(w.ResponseWriter, s)
}

// ReadFrom implements [io.ReaderFrom], which lets net/http send files without copying.
func (w *response) ReadFrom(src io.Reader) (int64, error) {
	var head int64
	if w.isPending() {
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
func (w *response) Flush() { _ = w.FlushError() }

// FlushError is the Flush that [http.ResponseController] calls.
func (w *response) FlushError() error {
	w.commit(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Hijack implements [http.Hijacker].
func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.commit(http.StatusSwitchingProtocols)
	}
	return conn, buffered, err
}

// CloseNotify is deprecated in net/http, but gin's Stream panics without it.
func (w *response) CloseNotify() <-chan bool {
	for inner := w.ResponseWriter; ; {
		switch writer := inner.(type) {
		case interface{ CloseNotify() <-chan bool }:
			return writer.CloseNotify()
		case interface{ Unwrap() http.ResponseWriter }:
			inner = writer.Unwrap()
		default:
			return nil
		}
	}
}

// Unwrap lets [http.ResponseController] reach deadlines and full duplex.
func (w *response) Unwrap() http.ResponseWriter { return w.ResponseWriter }
