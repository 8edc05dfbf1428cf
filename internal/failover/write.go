package failover

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/meter"
)

// A backlog reaches the store in three kinds of operation, each of which is safe
// against a lost reply in its own way:
//
//   - Refunds are sent once. One that is in doubt is given up, which errs strict.
//   - Lost keys are raised to their memos, which can be repeated at no harm.
//   - Costs are added under a stamp, a state of its own that admits one charge. So
//     they can be sent until the store confirms them, and count once.
//
// They go in that order. Raising a key would hide costs that had been added to it.

const (
	// checksInFlight is about how many checks are on their way at once: enough to keep
	// a store busy, and too few to make a client's call late.
	checksInFlight = 2048
	// plannedAtOnce bounds the memory that writing takes beside the notes and memos.
	plannedAtOnce = 2 * checksInFlight
	// leastWritePatience allows for a batch being slower than one decision.
	leastWritePatience = 2 * time.Second
	// mostFailures is how often a write is tried again. Each try follows a probe that
	// succeeded, so only a store that cannot take the write comes near it.
	mostFailures = 50
	// longestStamp is the longest window that a limit can have.
	longestStamp = 400 * 24 * time.Hour
)

// An item is one check of a write, with the ages of its past as of builtAt.
type item struct {
	Check
	memo *memo
	note *note // nil for a key that is being restored

	// These are on the steady clock. None of its costs is from before since.
	builtAt, since, bannedAt int64
	isReset                  bool // after the first of them
}

func (it *item) where() (string, memory.Key) { return it.Key, it.memo.tableKey }

// writtenFrom returns the time of the first ticket whose cost the item still has.
func (it *item) writtenFrom() int64 {
	if it.isReset {
		return it.since + 1
	}
	return it.since
}

// A write is one operation, which is kept until it needs no repeating.
type write struct {
	kind      meter.Kind
	items     []*item
	stamp     string
	stampLife time.Duration // 0 until it is first sent
	failures  int
	isSplit   bool // its items go singly from now on, or one in doubt would change its stamp
}

func (k *Link) writeTimeout() time.Duration { return max(k.timeout(), leastWritePatience) }

// writeBacklog writes until nothing is left, or returns a key on which the store failed.
func (s *server) writeBacklog() (failedKey string, err error) {
	for {
		writes := s.nextWrites()
		if writes == nil {
			return "", nil
		}
		*writes, err = s.sendAll(*writes)
		if err != nil {
			return (*writes)[0].items[0].Key, err
		}
	}
}

// nextWrites returns the list whose turn it is, or nil if all is written.
func (s *server) nextWrites() *[]*write {
	b := &s.backlog
	if len(b.refunds)+len(b.raises)+len(b.additions)+len(b.sealed) == 0 {
		s.planNotes()
	}
	if len(b.refunds) > 0 {
		return &b.refunds
	}
	if len(b.raises) == 0 {
		s.planRaises()
	}
	if len(b.raises)+len(b.additions) == 0 {
		s.planAdditions()
	}
	switch {
	case len(b.raises) > 0:
		return &b.raises
	case len(b.additions) > 0:
		return &b.additions
	case len(b.lookUps) > 0 && !s.isCatchingUp():
		return &b.lookUps
	}
	return nil
}

// planNotes seals every note. Those of costs, which are nearly all, are left to planAdditions.
func (s *server) planNotes() {
	b := &s.backlog
	var refunds, lookUps []*item
	byPartition := map[int][]*note{} // so that those which can share a write are planned together
	for _, n := range b.takeNotes() {
		n.memo.edit(func(e entry) {
			n.seal()
			switch {
			case e.isForeign(n.ticket):
				lookUps = append(lookUps, e.lookUp(e.itemOf(n)))
			case n.refunded > 0:
				it := e.itemOf(n)
				it.Refund, it.Ticket = n.refunded, n.ticket
				if isLocal(n.ticket) {
					it.Ticket = e.guess.toStore(n.ticket)
				}
				refunds = append(refunds, it)
			default:
				partition := s.link.store.Partition(e.key)
				byPartition[partition] = append(byPartition[partition], n)
			}
		})
	}
	for _, partition := range slices.Sorted(maps.Keys(byPartition)) {
		b.sealed = append(b.sealed, byPartition[partition]...)
	}
	b.refunds = s.batch(meter.Settle, refunds)
	b.lookUps = append(b.lookUps, s.batch(meter.Raise, lookUps)...)
}

// planAdditions plans nothing only if no sealed note is left.
func (s *server) planAdditions() {
	b := &s.backlog
	var additions []*item
	for len(b.sealed) > 0 && len(additions) < plannedAtOnce {
		n := b.sealed[0]
		b.sealed[0] = nil // so that it can be collected once it is written
		b.sealed = b.sealed[1:]
		n.memo.edit(func(e entry) {
			it := e.itemOf(n)
			if len(it.Past) == 0 && it.Ban == 0 {
				s.link.release(n)
				return
			}
			it.Ticket.ID = newID()
			additions = append(additions, it)
		})
	}
	b.additions = s.batch(meter.Add, additions)
}

func (s *server) planRaises() {
	var raises []*item
	for _, m := range s.backlog.takeLost(plannedAtOnce) {
		m.edit(func(e entry) {
			m.isToBeRestored = false
			e.standIn(e.known())
			it := e.item(e.known().Past(e.quota, e.now), e.known().BannedUntil)
			it.Ticket.ID = e.reserved.id // so that open reservations can still be refunded
			raises = append(raises, it)
		})
	}
	s.backlog.raises = s.batch(meter.Raise, raises)
}

// item returns a check that carries usage and a ban.
func (e entry) item(past []meter.Use, bannedUntil int64) *item {
	step := meter.Step{Quota: e.quota, Past: past, Ban: max(bannedUntil-e.now, 0)}
	return &item{Check: Check{Step: step, Limit: e.limit, Key: e.key}, memo: e.memo, builtAt: e.now - e.offset}
}

func (e entry) itemOf(n *note) *item {
	it := e.item(n.costs.Past(&n.quota, e.now), n.bannedUntil)
	it.note, it.since, it.bannedAt = n, n.since-e.offset, n.bannedAt-e.offset
	return it
}

func (s *server) batch(kind meter.Kind, items []*item) (writes []*write) {
	for _, batch := range batches(s.link.store, items) {
		writes = append(writes, &write{kind: kind, items: batch, stamp: rand.Text()})
	}
	return writes
}

// sendAll sends writes side by side, until one fails. It returns those that are left.
func (s *server) sendAll(writes []*write) (left []*write, err error) {
	var failure atomic.Pointer[error]
	sideBySide(len(writes), min(checksInFlight/len(writes[0].items), mostWriters), func(i int) bool {
		err := s.send(writes[i])
		if err != nil {
			failure.Store(&err)
		}
		return err == nil
	})
	left = slices.DeleteFunc(writes, func(w *write) bool { return len(w.items) == 0 })
	if len(left) == 0 {
		return nil, nil
	}
	return left, *failure.Load()
}

// send leaves in w the items that are to be sent again, and then returns why.
func (s *server) send(w *write) error {
	if w.isSplit {
		return s.sendSingly(w)
	}
	var err error
	if w.kind != meter.Settle && w.items[0].note != nil {
		err = s.link.heedPardons(w.items)
	}
	op := &operation{server: s, kind: w.kind, sent: s.link.stamp()}
	op.checks = w.checks(op.sent.steady)
	results := op.checks[len(op.checks)-len(w.items):]
	for i, it := range w.items {
		it.memo.edit(func(e entry) { results[i].prior = e.prior(op.sent) })
	}
	if err == nil {
		err = s.link.call(context.Background(), w.kind, op.checks, s.link.writeTimeout())
	}
	switch {
	case errors.Is(err, ErrUnreadableState) && len(w.items) > 1:
		return s.sendSingly(w)
	case errors.Is(err, ErrUnreadableState):
		s.link.drop(1, w.items[0].Limit, "its state cannot be read")
	case err == nil:
	case w.kind == meter.Settle && !errors.Is(err, ErrNotApplied):
		s.link.drop(int64(len(w.items)), w.items[0].Limit, "a refund's reply was lost")
	case w.failures >= mostFailures:
		s.link.drop(int64(len(w.items)), w.items[0].Limit, "it keeps failing to take it: "+err.Error())
	default:
		w.failures++
		return err
	}
	for i := range w.items {
		it := w.items[i]
		it.memo.edit(func(e entry) { op.conclude(e, it, &results[i], err == nil) })
	}
	w.items = nil
	return nil
}

// sendSingly keeps one unreadable state from holding up the others.
func (s *server) sendSingly(w *write) error {
	w.isSplit = true
	for ; len(w.items) > 0; w.items = w.items[1:] {
		// Each has a stamp of its own, which is the same if it is sent again.
		single := &write{kind: w.kind, items: w.items[:1], stamp: w.stamp + strconv.Itoa(len(w.items)), stampLife: w.stampLife, failures: w.failures}
		if err := s.send(single); err != nil {
			w.failures++
			return err
		}
	}
	return nil
}

// checks returns the operation as of now.
func (w *write) checks(now int64) []Check {
	checks := make([]Check, 0, len(w.items)+1)
	if w.kind == meter.Add {
		checks = append(checks, w.stampCheck(now))
	}
	for _, it := range w.items {
		waited := max(now-it.builtAt, 0)
		c := it.Check
		c.Ban, c.Past = max(c.Ban-waited, 0), slices.Clone(c.Past)
		for i := range c.Past {
			c.Past[i].Age += meter.Duration(waited)
		}
		checks = append(checks, c)
	}
	return checks
}

// stampCheck lasts as long as anything in the write counts, after which repeating
// it adds nothing.
func (w *write) stampCheck(now int64) Check {
	if w.stampLife == 0 {
		for _, it := range w.items {
			w.stampLife = max(w.stampLife, time.Minute, meter.Duration(it.note.until.Load()-now))
		}
	}
	once := counter(meter.Rolling, min(w.stampLife, longestStamp))
	once.Count, once.Capacity = 1, 1
	return ownCheck("stamp "+w.stamp, w.items[0].Key, once)
}

// conclude takes in the store's answer to an item, if there is one.
func (op *operation) conclude(e entry, it *item, result *Check, isAnswered bool) {
	if op.kind == meter.Peek {
		if isAnswered && !op.isHeld(e) && !op.isAmiss(e, result) {
			e.stopGuessing()
			op.believe(e, result, 0, true)
		}
		return
	}
	if it.note == nil {
		e.restored = op.link.answers.Add(1)
		e.raises--
		op.link.unwritten.Add(-1)
		return
	}
	if op.kind == meter.Raise && isAnswered {
		op.concludeLookUp(e, it, result.Ticket)
		return
	}
	op.link.release(it.note)
	op.link.refusals.outdate([]memory.Key{it.memo.tableKey})
	if !isAnswered {
		return
	}
	if op.kind == meter.Add {
		sent := e.timeOf(op.sent)
		e.known().Add(e.quota, e.now, result.Past)
		for _, use := range result.Past {
			e.mirrored += use.Cost
		}
		e.guess.noteWritten(it.writtenFrom()+e.offset, bridge{result.Ticket.ID, result.Ticket.At, sent})
	}
	if !op.isLost(e.memo) && result.hasFigures() {
		op.believe(e, result, 0, !op.isAmiss(e, result))
	}
}
