package answer

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/weir/weir"
)

const (
	exceededMessage    = "Rate limit exceeded. Please try again shortly."
	neverMessage       = "This request costs more than the rate limit ever allows. Trying again will not help."
	unavailableMessage = "The rate limit could not be checked. Please try again shortly."
	tooManyHeldMessage = "Too many requests are waiting for their turn. Please try again shortly."

	tooLargeToHoldMessage = "This request would have to wait for its turn, and its body is too large to keep meanwhile. Please try again shortly."
)

// A Refusal is the response to a request that is not passed on.
type Refusal struct {
	Status     int
	Message    string
	RetryAfter time.Duration // 0 means no header, or a second on a 429
	Fields     []Field
}

// A Field is a further member of a refusal's JSON body.
type Field struct{ Name, Value string }

// Refused returns the 429 for d. [Quota.Refusal] has the better retry time for a
// cost that can never fit.
func Refused(d weir.Decision) Refusal {
	if d.Never {
		return Refusal{Status: http.StatusTooManyRequests, Message: neverMessage}
	}
	return Refusal{Status: http.StatusTooManyRequests, Message: exceededMessage, RetryAfter: d.RetryAfter}
}

// Refusal returns the 429 for the quota's decision. A cost that can never fit is
// told to stay away for a whole window, or until the period ends, so that a client
// which reads only Retry-After does not spin.
func (q *Quota) Refusal() Refusal {
	f := Refused(q.Decision)
	if q.Decision.Never {
		limit := q.Limiter.Limit()
		if f.RetryAfter = limit.Window; limit.Calendar != 0 {
			f.RetryAfter = time.Until(limit.Calendar.Next(time.Now(), limit.Zone))
		}
	}
	return f
}

// Failed returns the answer to an error from a [Holder], or else the 503 for one
// from a limiter. The error may name internal hosts, so the client does not see it.
func Failed(err error) Refusal {
	if unheld, ok := errors.AsType[*holdError](err); ok {
		return unheld.refusal
	}
	return unavailable(unavailableMessage, time.Second)
}

func unavailable(message string, retryAfter time.Duration) Refusal {
	return Refusal{Status: http.StatusServiceUnavailable, Message: message, RetryAfter: retryAfter}
}

// Invalid returns the 400 that shows err to the client.
func Invalid(err error) Refusal { return Refusal{Status: http.StatusBadRequest, Message: err.Error()} }

// SetHeaders sets Retry-After, for a refusal with another body or none.
func (f Refusal) SetHeaders(h http.Header) {
	if seconds := f.retrySeconds(); seconds > 0 {
		h[RetryAfterHeader] = []string{strconv.FormatInt(seconds, 10)}
	}
}

func (f Refusal) retrySeconds() int64 {
	if f.Status == http.StatusTooManyRequests {
		return max(Seconds(f.RetryAfter), 1)
	}
	return Seconds(f.RetryAfter)
}

// exceededBody spares a flood of refusals the cost of encoding.
var exceededBody = Refused(weir.Decision{}).body()

// Write sends the refusal, with a JSON body.
func (f Refusal) Write(w http.ResponseWriter) {
	h := w.Header()
	x := &struct {
		values [2]string
		digits [16]byte
	}{values: [2]string{"application/json"}}
	h["Content-Type"] = x.values[:1:1]
	if seconds := f.retrySeconds(); seconds > 0 {
		x.values[1], _ = decimal(seconds, x.digits[:])
		h[RetryAfterHeader] = x.values[1:]
	}
	body := exceededBody
	if f.Status != http.StatusTooManyRequests || f.Message != exceededMessage || len(f.Fields) > 0 {
		body = f.body()
	}
	w.WriteHeader(f.Status)
	_, _ = w.Write(body) // an error means that the client has left
}

func (f Refusal) body() []byte {
	b := make([]byte, 0, 192)
	b = appendJSON(append(b, `{"error":`...), http.StatusText(f.Status))
	b = appendJSON(append(b, `,"message":`...), f.Message)
	for _, field := range f.Fields {
		b = appendJSON(append(b, ','), field.Name)
		b = appendJSON(append(b, ':'), field.Value)
	}
	return append(b, "}\n"...)
}

func appendJSON(b []byte, text string) []byte {
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			quoted, _ := json.Marshal(text) // a string always encodes
			return append(b, quoted...)
		}
	}
	return append(append(append(b, '"'), text...), '"')
}
