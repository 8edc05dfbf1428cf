package httplimit

import (
	"context"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

// A flight is one request between its turn and its response.
type flight struct {
	transport *Transport
	key       string
	cost      int64
	permit    atomic.Pointer[permit]

	// The limiter would run out once the transport's departed cost reached this.
	exhaustedAt int64

	dialled, answered atomic.Bool
	attempts          atomic.Int64
}

func (f *flight) depart(reservation *weir.Reservation) {
	f.exhaustedAt = f.transport.departed.Add(f.cost) + reservation.Remaining
	f.permit.Store(f.newPermit(reservation))
}

// land ends the flight. A request that never had a connection cost the server nothing.
func (f *flight) land() {
	if p := f.permit.Load(); f.dialled.Load() && f.attempts.Load() == 0 && !f.answered.Load() {
		p.end((*weir.Reservation).Cancel)
	} else {
		p.arrived()
	}
}

// foresawExhaustion reports whether the limiter ran out during the flight.
func (f *flight) foresawExhaustion(ctx context.Context) bool {
	if f.transport.departed.Load() >= f.exhaustedAt {
		return true
	}
	d, err := f.transport.Limiter.Peek(ctx, f.key) // other processes may share it
	return err == nil && !d.Allowed
}

// trace watches for net/http sending the request again, as it does when a
// connection dies unanswered. The server may have counted the first attempt.
func (f *flight) trace(ctx context.Context) *httptrace.ClientTrace {
	return &httptrace.ClientTrace{
		GetConn: func(string) { f.dialled.Store(true) },
		GotConn: func(httptrace.GotConnInfo) {
			if f.attempts.Add(1) > 1 {
				f.waitToReplay(ctx)
			}
		},
	}
}

// waitToReplay takes a second permit or, at worst, waits until the server has
// forgotten the last attempt and uses the first again. It must not join the line:
// it holds a connection, which those ahead of it may need.
func (f *flight) waitToReplay(ctx context.Context) {
	limiter := f.transport.Limiter
	forgotten := time.Now().Add(limiter.Limit().Window + lingerOf(limiter.Limit()))
	for {
		reservation, err := limiter.Reserve(ctx, f.key, f.cost)
		pause := reservation.RetryAfter
		switch {
		case reservation.Allowed:
			f.permit.Swap(f.newPermit(reservation)).arrived()
			pause = reservation.Delay
		case err != nil || pause <= 0 || pause > time.Until(forgotten):
			pause = time.Until(forgotten)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if reservation.Allowed || !time.Now().Before(forgotten) {
			return
		}
	}
}

// A permit keeps a request's cost charged until it has surely reached the server,
// and then counts it from that moment.
type permit struct {
	limit  weir.Limit
	charge weir.Charge // on a view that always admits

	mu          sync.Mutex
	reservation *weir.Reservation // nil once ended
	timers      []*time.Timer
}

func (f *flight) newPermit(reservation *weir.Reservation) *permit {
	limiter := f.transport.Limiter
	p := &permit{limit: limiter.Limit(), reservation: reservation}
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.limit.Algorithm; a == weir.Rolling || a == weir.SlidingLog {
		p.charge = limiter.WithCount(weir.MaxCount).Charge(f.key, f.cost)
		p.timers = append(p.timers, time.AfterFunc(p.limit.Window/2, p.refresh))
	}
	if transit := f.transport.MaxTransit; transit > 0 {
		p.timers = append(p.timers, time.AfterFunc(transit, p.arrived))
	}
	return p
}

// refresh keeps the charge of a slow request from expiring. The new one is made
// before the old is given back, so that no waiter can slip in between.
func (p *permit) refresh() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reservation == nil {
		return
	}
	ctx := context.Background()
	if fresh, _ := weir.ReserveAll(ctx, p.charge); fresh.Allowed {
		_ = p.reservation.Cancel(ctx) // if this fails the cost counts twice, which errs strict
		p.reservation = fresh
	}
	p.timers[0].Reset(p.limit.Window / 2)
}

func (p *permit) arrived() {
	if linger := lingerOf(p.limit); linger > 0 {
		time.AfterFunc(linger, func() { p.end((*weir.Reservation).Renew) })
		return
	}
	p.end((*weir.Reservation).Renew)
}

// lingerOf returns how much longer than its window a server on the same limit may
// remember a request; see [weir.Rolling].
func lingerOf(limit weir.Limit) time.Duration {
	const slots = 64
	if limit.Algorithm == weir.Rolling && limit.Count > slots {
		return limit.Window / slots
	}
	return 0
}

// end settles the permit, if it is still open.
func (p *permit) end(settle func(*weir.Reservation, context.Context) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reservation == nil {
		return
	}
	for _, timer := range p.timers {
		timer.Stop()
	}
	_ = settle(p.reservation, context.Background()) // the limiter reports its store's outages
	p.reservation = nil
}
