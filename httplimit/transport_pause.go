package httplimit

import (
	"errors"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/answer"
)

// pauses holds when each paused key may go on.
type pauses struct {
	mu    sync.Mutex
	until map[string]time.Time
}

// left returns 0 or less for a key that is not paused.
func (p *pauses) left(key string) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until, paused := p.until[key]; paused {
		return time.Until(until)
	}
	return 0
}

// extend pauses key for d, unless it is paused for longer.
func (p *pauses) extend(key string, d time.Duration) {
	until := time.Now().Add(d)
	p.mu.Lock()
	defer p.mu.Unlock()
	if !until.After(p.until[key]) {
		return
	}
	if p.until == nil {
		p.until = map[string]time.Time{}
	}
	p.until[key] = until
	time.AfterFunc(d, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.until[key].Equal(until) {
			delete(p.until, key)
		}
	})
}

// retryAfter reads Retry-After from a failure. On other responses, such as a 202,
// it concerns one resource and not the quota.
func retryAfter(resp *http.Response) (pause time.Duration, ok bool) {
	value := resp.Header.Get(answer.RetryAfterHeader)
	if resp.StatusCode < http.StatusBadRequest || value == "" {
		return 0, false
	}
	at, err := http.ParseTime(value)
	if err != nil {
		return parseSeconds(value)
	}
	if now, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		return at.Sub(now), true // the server's clock may differ from ours
	}
	return time.Until(at), true
}

var quotedString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// exhaustedFor returns the longest t of the policies in RateLimit that have r=0.
func exhaustedFor(h http.Header) (longest time.Duration) {
	for _, line := range h[answer.RateLimitHeader] {
		if !strings.Contains(line, "r=0") {
			continue
		}
		for item := range strings.SplitSeq(quotedString.ReplaceAllString(line, ""), ",") {
			exhausted, refill := false, time.Duration(0)
			for parameter := range strings.SplitSeq(item, ";") {
				switch name, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); name {
				case "r":
					exhausted = value == "0"
				case "t":
					refill, _ = parseSeconds(value)
				}
			}
			if exhausted {
				longest = max(longest, refill)
			}
		}
	}
	return longest
}

// parseSeconds accepts fractions too, which some servers send, and saturates.
func parseSeconds(text string) (time.Duration, bool) {
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) || seconds < 0 || math.IsNaN(seconds) {
		return 0, false
	}
	return time.Duration(min(seconds, math.MaxInt32) * float64(time.Second)), true
}
