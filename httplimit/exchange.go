package httplimit

import (
	"context"
	"net/http"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/answer"
)

// A Result is the middleware's decision on a request. With several limits it is
// that of the tightest, as in a [weir.Verdict].
type Result struct {
	weir.Decision
	Limiter *weir.Limiter
	Key     string // as given to Limiter, so it may be a secret
}

// FromContext returns the result for the request that ctx belongs to, from the
// innermost middleware that decided it. It reports false if none did.
func FromContext(ctx context.Context) (Result, bool) {
	if c, ok := ctx.Value(resultKey{}).(*resultContext); ok {
		return c.result, true
	}
	return Result{}, false
}

type resultKey struct{}

// A resultContext is context.WithValue without an allocation of its own.
type resultContext struct {
	context.Context
	result Result
}

func (c *resultContext) Value(key any) any { //nolint:forbidigo // context.Context has this signature
	if key == (resultKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// An exchange is all that a handler is given, in one allocation. It is not
// pooled, since handlers may keep a request's context for as long as they like.
type exchange struct {
	request http.Request
	context resultContext
	writer  answer.Writer
}

func (o *outcome) serve(next http.Handler, w http.ResponseWriter, r *http.Request, omit answer.Family) {
	x := new(exchange)
	x.context.Context, x.context.result = r.Context(), o.Result
	x.request = *r.WithContext(&x.context)
	x.writer.ResponseWriter, x.writer.Report = w, o.report(omit)
	if o.reservation != nil && o.Allowed {
		reservation, charges := o.reservation, o.charges
		x.writer.OnStatus = func(status int) { x.refund(reservation, charges, status) }
	}
	x.writer.Serve(next, &x.request)
}

// refund gives back the charges that status earns, and makes the headers show it.
func (x *exchange) refund(reservation *weir.Reservation, charges []charge, status int) {
	costs := make([]int64, 0, usualLimits)
	for i := range charges {
		if costs = append(costs, charges[i].cost); charges[i].isRefundedOn(status) {
			costs[i] = 0
		}
	}
	if reservation.Settle(&x.context, costs...) != nil {
		return // the cost stays charged, which errs strict; the limiter reports its outages
	}
	report := &x.writer.Report
	if report.All == nil {
		report.Tightest.Refunded(charges[0].cost - costs[0])
	}
	for i := range report.All {
		q := &report.All[i]
		if q.Refunded(charges[i].cost - costs[i]); i == 0 || q.Decision.Remaining < report.Tightest.Decision.Remaining {
			report.Tightest = *q
		}
	}
}
