package failover

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/meter"
)

const (
	probeInterval = 200 * time.Millisecond
	// longestCatchUp bounds the wait for nodes that are gone, or never met the outage.
	longestCatchUp = 5 * time.Second
	// catchUpPoll is how often a node that has written its notes asks who else has.
	catchUpPoll = 50 * time.Millisecond
)

// A server is a part of the store that fails by itself, such as a Cluster node.
type server struct {
	link    *Link
	key     string                // one that it holds
	witness atomic.Pointer[Limit] // through which it logs and reports

	suspicion     atomic.Pointer[suspicion] // asks for a probe
	outage        atomic.Pointer[outage]    // nil unless it is down
	catchUp       atomic.Pointer[catchUp]   // the latest
	reportedUntil atomic.Int64              // when the reports of the last catch-up have all expired

	marker  marker
	backlog backlog
	repairs chore
}

// A suspicion is a call that failed. Probes use its key, to reach the same partition.
type suspicion struct {
	key   string
	since int64
}

type outage struct {
	*failure
	began                    int64
	key                      string
	isMisconfigurationLogged bool
}

type catchUp struct {
	began       int64
	since       int64        // when the store was last known to be missing nothing
	until       atomic.Int64 // on the steady clock
	hasReported bool
	isOver      bool // and its guesses have been ended
	// followsAnother says that reports from the catch-up before may still be counted.
	followsAnother bool
}

func (k *Link) serverOf(key string) *server {
	serverKey := k.store.ServerKey(key)
	known, ok := k.servers.Load(serverKey)
	if !ok {
		s := &server{link: k, key: serverKey}
		s.repairs.work = s.repair
		s.marker.init(s)
		known, _ = k.servers.LoadOrStore(serverKey, s)
	}
	return known.(*server)
}

func (s *server) holds(m *memo) bool { return s.link.store.ServerKey(m.key) == s.key }

func (s *server) isDown() bool { return s.outage.Load() != nil }

func (s *server) isCatchingUp() bool {
	c := s.catchUp.Load()
	return c != nil && !s.isDown() && clock.Steady() < c.until.Load()
}

// suspect has the server probed within delay.
func (s *server) suspect(failed *Check, delay time.Duration) {
	s.witness.Store(failed.Limit)
	s.doubt(failed.Key)
	s.repairs.request(delay)
}

func (s *server) doubt(key string) {
	since := clock.Steady() - meter.Span(s.link.timeout())
	s.suspicion.CompareAndSwap(nil, &suspicion{key, since})
}

// repair takes the server one move towards being up, with nothing left to write.
func (s *server) repair() {
	if !s.passesProbe() {
		s.pruneNotes()
		s.repairs.request(probeInterval)
		return
	}
	failedKey, err := s.writeBacklog()
	if err != nil {
		s.doubt(failedKey)
		s.repairs.request(probeInterval)
		return
	}
	if s.isCatchingUp() {
		s.link.places.renewDue()
	}
	if s.isCatchingUp() && !s.tryToEndCatchUp() {
		s.repairs.request(catchUpPoll)
		return
	}
	if len(s.backlog.lookUps) > 0 {
		s.repairs.request(0) // they were waiting for the other nodes
		return
	}
	s.endGuesses()
}

// endGuesses reads afresh the keys that were guessed at, once every node's notes are
// in. Otherwise a key that is not asked about again would carry its guess into the next outage.
func (s *server) endGuesses() {
	c := s.catchUp.Load()
	if c == nil || c.isOver {
		return
	}
	c.isOver = true
	var guessed []*memo
	s.link.eachMemo(func(m *memo) {
		if m.isGuessing() && m.guess.weight > 1 && s.holds(m) {
			guessed = append(guessed, m)
		}
	})
	for memos := range slices.Chunk(guessed, plannedAtOnce) {
		peeks := make([]*item, len(memos))
		for i, m := range memos {
			m.edit(func(e entry) { peeks[i] = e.item(nil, e.now) })
		}
		_, err := s.sendAll(s.batch(meter.Peek, peeks))
		if err != nil {
			return // a guess that is kept errs strict
		}
	}
}

// passesProbe probes the server if it is down or suspected, and moves it down or up.
func (s *server) passesProbe() bool {
	down, suspected := s.outage.Load(), s.suspicion.Load()
	defer s.suspicion.CompareAndSwap(suspected, nil)
	switch {
	case down != nil:
		return s.tryToReturn(down)
	case suspected == nil:
		return true
	}
	if err := s.probe(suspected.key); err != nil {
		s.goDown(suspected, err)
		return false
	}
	// The failure may have been a restart.
	if err := s.checkMarker(clock.Steady()); err != nil {
		s.watchSoon(s.witness.Load())
	}
	return true
}

var probeQuota = counter(meter.FixedWindow, time.Second)

// probe tries a write, since a store that is read-only or out of memory still
// answers reads. The state is this node's own, so no other can be holding its lock.
func (s *server) probe(key string) error {
	return s.link.askUrgently(meter.Take, []Check{ownCheck("probe "+s.link.node, key, probeQuota)})
}

func (s *server) goDown(suspected *suspicion, cause error) {
	o := &outage{
		failure: &failure{err: unavailable(cause), since: suspected.since, fate: missed},
		began:   clock.Steady(), key: suspected.key, isMisconfigurationLogged: errors.Is(cause, ErrMisconfigured),
	}
	s.outage.Store(o)
	witness := s.witness.Load()
	witness.log().Warn("rate limit store is down; failure policies apply", "nodes", s.link.roll.most(), "error", cause)
	witness.emit(Event{Kind: StoreDown, Err: o.err})
}

func (s *server) tryToReturn(o *outage) bool {
	witness := s.witness.Load()
	err := s.probe(o.key)
	if err == nil {
		err = s.checkMarker(clock.Steady())
	}
	if errors.Is(err, ErrMisconfigured) && !o.isMisconfigurationLogged {
		o.isMisconfigurationLogged = true
		witness.log().Error("rate limit store answers but cannot be used; failure policies still apply", "error", err)
	}
	if err != nil {
		return false
	}
	s.link.hasWorked.Store(true)
	s.beginCatchUp(o.since)
	s.outage.Store(nil)
	lasted := meter.Duration(clock.Steady() - o.began)
	witness.log().Info("rate limit store is back; shared counting resumes",
		"after", lasted.Round(time.Millisecond), "to_write", s.link.unwritten.Load())
	witness.emit(Event{Kind: StoreUp, Duration: lasted})
	return true
}

func (s *server) beginCatchUp(since int64) {
	now := clock.Steady()
	next := &catchUp{began: now, since: since}
	next.until.Store(now + meter.Span(longestCatchUp))
	next.followsAnother = now < s.reportedUntil.Load()
	s.catchUp.Store(next)
	s.link.roll.distrust()
}

var caughtUpQuota = counter(meter.Rolling, longestCatchUp)

// tryToEndCatchUp tells the others, once, that this node has written its notes. It
// succeeds when every node has done so.
func (s *server) tryToEndCatchUp() bool {
	c, nodes := s.catchUp.Load(), s.link.roll.most()
	if nodes > 1 {
		if c.followsAnother {
			return false // there is nothing to learn, so wait it out
		}
		kind, checks := meter.Peek, []Check{ownCheck("caught up", s.key, caughtUpQuota)}
		if !c.hasReported {
			kind, c.hasReported = meter.Take, true
			s.reportedUntil.Store(clock.Steady() + 2*meter.Span(longestCatchUp))
		}
		err := s.link.askUrgently(kind, checks)
		if err != nil || checks[0].Decision.Used < nodes {
			return false
		}
	}
	c.until.Store(0)
	return true
}
