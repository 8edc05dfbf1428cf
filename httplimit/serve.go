package httplimit

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/answer"
)

func (m *middleware) serve(next http.Handler, w http.ResponseWriter, r *http.Request, o *outcome) {
	if m.inContext {
		original := r
		r = withResult(r, o.result())
		defer answer.Restore(r, original)
	}
	if o.reservation == nil || !o.Tightest.Decision.Allowed {
		o.Serve(next, w, r)
		return
	}
	writer := &answer.Writer{ResponseWriter: w, Report: o.Report}
	ctx, reservation, charges := r.Context(), o.reservation, o.charges
	writer.OnStatus = func(status int) { refund(ctx, reservation, charges, status, &writer.Report) }
	writer.Serve(next, r)
}

// refund gives back the charges that status earns, and makes the headers show it.
func refund(ctx context.Context, reservation *weir.Reservation, charges []charge, status int, report *answer.Report) {
	costs := make([]int64, 0, usualLimits)
	for i := range charges {
		if costs = append(costs, charges[i].cost); charges[i].isRefundedOn(status) {
			costs[i] = 0
		}
	}
	if reservation.Settle(ctx, costs...) != nil {
		return // the cost stays charged, which errs strict; the limiter reports its outages
	}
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

func (m *middleware) hold(next http.Handler, w http.ResponseWriter, r *http.Request, o *outcome) {
	delay := o.Tightest.Decision.Delay
	held, err := m.holder.Hold(r, delay)
	if err != nil {
		m.fail(w, r, errors.Join(err, o.reservation.Cancel(r.Context())))
		return
	}
	defer answer.Restore(held, r)
	o.Elapsed(delay)
	m.serve(next, w, held, o)
}

// rehearse serves a request in a dry run, whatever became of it.
func (m *middleware) rehearse(next http.Handler, w http.ResponseWriter, r *http.Request, o *outcome, err error) {
	if err != nil {
		m.logError(r, err)
		next.ServeHTTP(w, r)
		return
	}
	if !o.Tightest.Decision.Allowed {
		if count, due := m.refusalLog.sample(); due {
			m.log().LogAttrs(r.Context(), slog.LevelInfo, "weir: a dry run would have refused requests",
				slog.String("limiter", o.Tightest.Limiter.Name()), slog.Int64("requests", count))
		}
	}
	m.serve(next, w, r, o)
}
