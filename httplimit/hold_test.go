package httplimit_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/httplimit"
)

func leaky(t *testing.T, burst int64) *weir.Limiter {
	t.Helper()
	return newLimiter(t, "queue", weir.Limit{Count: 1, Window: time.Second, Algorithm: weir.LeakyBucket, Burst: burst})
}

func TestLeakyBucketHoldsRequests(t *testing.T) {
	for _, c := range []struct {
		burst   int64
		maxHeld int
		refusal int
	}{{3, 10, http.StatusTooManyRequests}, {10, 2, http.StatusServiceUnavailable}} {
		synctest.Test(t, func(t *testing.T) {
			lim, start, turns := leaky(t, c.burst), time.Now(), make(chan time.Duration, 10)
			_, quiet := newLog()
			h := guard(t, lim, func(http.ResponseWriter, *http.Request) { turns <- time.Since(start) },
				httplimit.WithMaxHeld(c.maxHeld), quiet)
			var requests sync.WaitGroup
			for range 3 {
				requests.Go(func() { send(h, from(alice)) })
			}
			synctest.Wait()
			if expect(t, h, from(alice), c.refusal); used(t, lim, "203.0.113.7") != 3 {
				t.Error("the refused request kept a turn")
			}
			requests.Wait()
			if got := []time.Duration{<-turns, <-turns, <-turns}; !slices.Equal(got, []time.Duration{0, time.Second, 2 * time.Second}) {
				t.Errorf("the handler ran at %v", got)
			}
		})
	}
}

func post(ctx context.Context, transport http.RoundTripper, body io.Reader) (string, error) {
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://app.test/", body)
	resp, err := transport.RoundTrip(r)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return string(text), err
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func TestClientLeavesWhileHeld(t *testing.T) {
	for name, body := range map[string]io.Reader{
		"no body": nil, "a body": strings.NewReader("pay=1"), "a chunked body": io.MultiReader(strings.NewReader("pay=1")),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lim := leaky(t, 5)
				log, logged := newLog()
				transport := servePipes(t, guard(t, lim, func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") }, logged))
				if err := lim.Wait(t.Context(), "local"); err != nil {
					t.Fatal(err)
				}
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
				defer cancel()
				if _, err := post(ctx, transport, body); err == nil {
					t.Fatal("the request was not held")
				}
				synctest.Wait()
				if n := used(t, lim, "local"); n != 1 || log.Len() > 0 {
					t.Errorf("%d turns are taken, want 1; logged %q", n, log)
				}
				time.Sleep(time.Minute)
			})
		})
	}
}

func TestHeldBodyArrivesWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := servePipes(t, guard(t, leaky(t, 5), echo))
		for _, text := range []string{"first", "small", strings.Repeat("0123456789", 30_000)} {
			if got, err := post(t.Context(), transport, strings.NewReader(text)); got != text {
				t.Errorf("got %d of %d bytes: %v", len(got), len(text), err)
			}
		}

		late, sender := io.Pipe()
		go func() {
			_, _ = io.WriteString(sender, "before its turn, ")
			time.Sleep(5 * time.Second)
			_, _ = io.WriteString(sender, "and after")
			sender.Close()
		}()
		if got, err := post(t.Context(), transport, late); got != "before its turn, and after" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestHeldTrailerArrivesWithTheBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := servePipes(t, guard(t, leaky(t, 5), func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Before", r.Trailer.Get("Sum"))
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("After", r.Trailer.Get("Sum"))
		}))
		for range 2 {
			r, _ := http.NewRequest(http.MethodPost, "http://app.test/", io.MultiReader(strings.NewReader("text")))
			r.Trailer = http.Header{"Sum": {"42"}}
			resp, err := transport.RoundTrip(r)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			expectHeaders(t, resp.Header, "Before:", "After: 42")
		}
	})
}

func TestCopiedRequestsLeaveNoUploads(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	for _, options := range [][]httplimit.Option{nil, {httplimit.WithResultInContext()}} {
		synctest.Test(t, func(t *testing.T) {
			lim := leaky(t, 5)
			h := guard(t, lim, func(_ http.ResponseWriter, r *http.Request) {
				err := r.ParseMultipartForm(0)
				if files, _ := os.ReadDir(dir); len(files) != 1 {
					t.Errorf("%d files were saved: %v", len(files), err)
				}
			}, options...)
			if err := lim.Wait(t.Context(), "203.0.113.7"); err != nil {
				t.Fatal(err)
			}
			r := from(alice, "Content-Type: multipart/form-data; boundary=b")
			r.Body = io.NopCloser(strings.NewReader("--b\r\nContent-Disposition: form-data; name=f; filename=f\r\n\r\ntext\r\n--b--\r\n"))
			expect(t, h, r, http.StatusOK)
			if files, _ := os.ReadDir(dir); len(files) > 0 {
				t.Errorf("left %v", files)
			}
		})
	}
}
