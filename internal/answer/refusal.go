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
)

// A Refusal is the response to a request that is not passed on.
type Refusal struct {
	Status     int
	Message    string
	RetryAfter time.Duration // 0 means no header
	Fields     []Field
}

// A Field is a further member of a refusal's JSON body.
type Field struct{ Name, Value string }

// Refused returns the 429 for d. A cost that can never fit gets no retry time.
func Refused(d weir.Decision) Refusal {
	if d.Never {
		return Refusal{Status: http.StatusTooManyRequests, Message: neverMessage}
	}
	return Refusal{Status: http.StatusTooManyRequests, Message: exceededMessage, RetryAfter: max(d.RetryAfter, time.Second)}
}

// Failed returns the 503 for an error from a limiter or a [Holder]. The error may
// name internal hosts, so the client does not see it.
func Failed(err error) Refusal {
	f := Refusal{Status: http.StatusServiceUnavailable, Message: unavailableMessage, RetryAfter: time.Second}
	if errors.Is(err, ErrTooManyHeld) {
		f.Message = tooManyHeldMessage
	}
	return f
}

// Invalid returns the 400 that shows err to the client.
func Invalid(err error) Refusal { return Refusal{Status: http.StatusBadRequest, Message: err.Error()} }

// SetHeaders sets Retry-After, for a refusal with another body or none.
func (f Refusal) SetHeaders(h http.Header) {
	if f.RetryAfter > 0 {
		h[RetryAfterHeader] = []string{strconv.FormatInt(Seconds(f.RetryAfter), 10)}
	}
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
	if f.RetryAfter > 0 {
		x.values[1], _ = decimal(Seconds(f.RetryAfter), x.digits[:])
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
