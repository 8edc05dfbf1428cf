package answer

import (
	"encoding/json"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir"
)

func TestDecimal(t *testing.T) {
	for size := range 22 {
		for power := int64(1); power < math.MaxInt64/10; power *= 10 {
			for _, n := range []int64{power - 1, power, power*7 + power/3} {
				got, left := decimal(n, make([]byte, size))
				clear(left[:cap(left)])
				if got != strconv.FormatInt(n, 10) {
					t.Errorf("%d in %d bytes is %q", n, size, got)
				}
			}
		}
	}
	for half := range int64(10_000) { // the halves of eight digits do not touch
		n := half * 10_001
		if got, _ := decimal(n, make([]byte, 8)); got != strconv.FormatInt(n, 10) {
			t.Errorf("%d is %q", n, got)
		}
	}
}

func TestResetFollowsTheWallClock(t *testing.T) {
	lim, err := weir.New("api", weir.PerMinute(5))
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range []time.Duration{0, 1500 * time.Millisecond, math.MaxInt64} {
		q := Quota{Limiter: lim, Decision: weir.Decision{ResetAfter: d}}
		before, got, after := time.Now().Add(d), q.resetAt(sinceEpoch()), time.Now().Add(d)
		if got < before.Unix() || got > after.Unix()+1 {
			t.Errorf("%v from now is %d, want about %d", d, got, after.Unix())
		}
	}
}

func TestRefillIsNeverAfterRetry(t *testing.T) {
	lim, err := weir.New("api", weir.PerMinute(5))
	if err != nil {
		t.Fatal(err)
	}
	h := http.Header{RemainingHeader: {"0"}}
	report := Report{Tightest: Quota{"rule", lim, weir.Decision{Remaining: 2, RetryAfter: time.Second, RefillAfter: time.Minute}}}
	report.SetHeaders(h)
	if h.Get(RateLimitHeader) != `"rule";r=2;t=1` || h.Get(RemainingHeader) != "2" {
		t.Errorf("got %v", h)
	}
}

func TestFieldsStayText(t *testing.T) {
	const text = "\"}<script>\\\n\x00é"
	refusal, w := Refused(weir.Decision{}), httptest.NewRecorder()
	refusal.Fields = []Field{{"rule", "login"}, {"key", text}}
	refusal.Write(w)
	var got map[string]string
	err := json.Unmarshal(w.Body.Bytes(), &got)
	if want := map[string]string{"error": "Too Many Requests", "message": exceededMessage, "rule": "login", "key": text}; !maps.Equal(got, want) {
		t.Errorf("got %s: %v", w.Body, err)
	}
}
