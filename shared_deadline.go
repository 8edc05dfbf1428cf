package weir

import (
	"context"
	"sync/atomic"
	"time"
)

// deadlineShare is the part of a timeout, 1/128, by which it may come early.
const deadlineShare = 128

// deadlines lets calls that begin at about the same time have one timer between
// them. A timer for each is about a tenth of all that a batched decision costs.
type deadlines struct{ latest atomic.Pointer[deadline] }

type deadline struct {
	context.Context
	cancel  context.CancelFunc // never called: others may still be using it
	start   int64
	timeout time.Duration
}

// bound is context.WithTimeout. It can share only if ctx has no end of its own.
func (s *deadlines) bound(ctx context.Context, now int64, timeout time.Duration) (context.Context, context.CancelFunc) {
	if ctx.Done() != nil || timeout > time.Second {
		return context.WithTimeout(ctx, timeout)
	}
	d := s.latest.Load()
	if d == nil || d.timeout != timeout || micros(now-d.start).Abs() > timeout/deadlineShare {
		d = &deadline{start: now, timeout: timeout}
		d.Context, d.cancel = context.WithTimeout(context.Background(), timeout)
		s.latest.Store(d)
	}
	return withValues{d.Context, ctx}, func() {}
}

// withValues ends with one context and has the values of another.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any { return c.values.Value(key) } //nolint:forbidigo // the signature of context.Context
