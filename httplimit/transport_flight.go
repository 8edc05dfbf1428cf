package httplimit

import (
	"cmp"
	"context"
	"errors"
	"net/http/httptrace"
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

	watched  atomic.Bool // Base tells of its attempts, so none means that nothing was sent
	attempts atomic.Int64

	answered, landed atomic.Bool
}

func (f *flight) depart(reservation *weir.Reservation) {
	f.exhaustedAt = f.transport.departed.Add(f.cost) + reservation.Remaining
	f.permit.Store(f.newPermit(reservation))
}

// land ends the flight. A request that never had a connection cost the server nothing.
func (f *flight) land() {
	f.landed.Store(true)
	if p := f.permit.Load(); f.watched.Load() && f.attempts.Load() == 0 && !f.answered.Load() {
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
		GetConn: func(string) { f.watched.Store(true) },
		GotConn: func(httptrace.GotConnInfo) {
			// The trace outlives the flight in the response's Request, which may be sent again.
			if f.attempts.Add(1) > 1 && !f.landed.Load() {
				f.waitToReplay(ctx)
			}
		},
	}
}

// waitToReplay returns when the request has a permit to go again, or ctx has ended.
func (f *flight) waitToReplay(ctx context.Context) {
	if f.permit.Load().keep() {
		f.replaceOrReusePermit(ctx)
		return
	}
	if reservation, err := weir.WaitAll(ctx, f.transport.Limiter.Charge(f.key, f.cost)); err == nil {
		f.replacePermit(reservation)
	} else if errors.Is(err, context.DeadlineExceeded) {
		<-ctx.Done() // nothing else stops the replay
	}
}

func (f *flight) replacePermit(reservation *weir.Reservation) {
	next := f.newPermit(reservation)
	if f.permit.Swap(next).arrived(); f.landed.Load() {
		next.arrived() // Base returned meanwhile, so nothing else will end it
	}
}

// replaceOrReusePermit does not join the line, since every other permit may be kept
// by a request that needs this one's connection. At worst it waits until the server
// has forgotten the last attempt, when the first permit is free to use again.
func (f *flight) replaceOrReusePermit(ctx context.Context) {
	first := f.permit.Load()
	forgotten := time.Now().Add(first.limit.Window + lingerOf(first.limit))
	for ctx.Err() == nil && time.Now().Before(forgotten) {
		reservation, _ := f.transport.Limiter.Reserve(ctx, f.key, f.cost)
		if reservation.Allowed {
			f.replacePermit(reservation)
			return
		}
		select {
		case <-time.After(min(cmp.Or(reservation.RetryAfter, first.limit.Window), time.Until(forgotten))):
		case <-ctx.Done():
		}
	}
	if first.transit != nil {
		first.transit.Reset(f.transport.MaxTransit)
	}
}
