package failover_test

import (
	"context"
	"time"

	"github.com/weir/weir"
)

const lateness = 500 * time.Millisecond

func isLarge(op *weir.Op) bool { return op.Checks[0].Cost > 1 }

func isOf(kind weir.OpKind) func(*weir.Op) bool {
	return func(op *weir.Op) bool { return op.Kind == kind }
}

func answerLate(isChosen func(*weir.Op) bool) interceptor {
	return func(ctx context.Context, w *wire, op *weir.Op) error {
		err := w.Apply(ctx, op)
		if err == nil && isChosen(op) {
			time.Sleep(lateness)
		}
		return err
	}
}

func leaveLate(isChosen func(*weir.Op) bool) interceptor {
	return func(ctx context.Context, w *wire, op *weir.Op) error {
		if isChosen(op) {
			time.Sleep(lateness)
		}
		return w.Apply(ctx, op)
	}
}

var (
	tenSeconds      = weir.Limit{Count: 30, Window: 10 * time.Second}
	tenFixedSeconds = weir.Limit{Count: 30, Window: 10 * time.Second, Algorithm: weir.FixedWindow}
)

// sleepUntil returns at the next time that is so far into a fixed window.
func (f *fleet) sleepUntil(offset time.Duration) {
	window := f.limit.Window
	time.Sleep(time.Until(time.Now().Add(window - offset).Truncate(window).Add(offset)))
}
