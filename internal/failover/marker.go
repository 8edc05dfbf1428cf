package failover

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/meter"
)

// A key that was reset and one that the store has lost look the same. The marker
// tells them apart. It is a counter on each server, to which every busy node adds
// once a second. It keeps the random ID of its first charge, so a new ID means that
// the server was emptied, and a lower count that it went back to an older copy.

const markerInterval = time.Second

var markerQuota = counter(meter.FixedWindow, 400*24*time.Hour)

type marker struct {
	watch     chore
	checkedAt atomic.Int64
	loss      atomic.Pointer[loss] // the latest

	turn      chan struct{} // held while checking; it guards the rest
	id, count int64
	expires   int64 // on the steady clock
}

// A loss is a server's forgetting of all that it answered from some time on.
type loss struct {
	from    int64  // on the steady clock
	noticed uint64 // among the link's answers
}

func (m *marker) init(s *server) {
	m.turn = make(chan struct{}, 1)
	m.checkedAt.Store(meter.LongAgo)
	m.watch.work = func() {
		if s.isDown() {
			return
		}
		if err := s.checkMarker(clock.Steady()); err != nil {
			s.doubt(s.key)
			s.repairs.request(0)
		}
	}
}

// watchSoon has the marker checked, unless that was done within its interval.
func (s *server) watchSoon(witness *Limit) {
	if s.marker.watch.isPending.Load() {
		return
	}
	s.witness.Store(witness)
	s.marker.watch.request(markerInterval - meter.Duration(clock.Steady()-s.marker.checkedAt.Load()))
}

// checkMarker returns once a check that began no earlier than since has been made.
func (s *server) checkMarker(since int64) error {
	m := &s.marker
	ctx, cancel := withPatience(context.Background(), s.link.timeout())
	defer cancel()
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if m.checkedAt.Load() > since {
		return nil
	}
	began, checks := clock.Steady(), []Check{ownCheck("marker", s.key, markerQuota)}
	checks[0].Ticket.ID = newID()
	if err := s.link.store.Apply(ctx, meter.Take, checks, true); err != nil {
		return err
	}
	id, count := checks[0].Ticket.ID, checks[0].Decision.Used
	switch {
	case m.id == 0 || clock.Steady() > m.expires:
	case id != m.id:
		s.noteLoss(meter.LongAgo)
	case count <= m.count:
		// Each count lost is about an interval. Going back further would undo resets.
		s.noteLoss(m.checkedAt.Load() - (m.count-count+2)*meter.Span(markerInterval))
	}
	m.id, m.count = id, count
	m.expires = began + meter.Span(checks[0].Decision.ResetAfter-time.Minute)
	m.checkedAt.Store(began)
	return nil
}

func (s *server) noteLoss(from int64) {
	s.marker.loss.Store(&loss{from, s.link.answers.Add(1)})
	s.beginCatchUp(clock.Steady())
	keys := s.restoreAll()
	witness := s.witness.Load()
	witness.log().Warn("rate limit store has lost its data; restoring what this node last knew", "keys", keys)
	witness.emit(Event{Kind: StoreEmptied, Count: keys})
}

// newID returns a ticket ID that is exact in a Redis script.
func newID() int64 { return 1 + rand.Int64N(1<<52) }
