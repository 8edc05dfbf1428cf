package failover

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/meter"
)

// pardon resets or unbans keys. It does so on this node even if the store fails, so
// that an operator can still let a client in here.
func (op *operation) pardon(ctx context.Context) error {
	defer op.link.refusals.outdate(op.keys)
	defer op.pardonLocally()
	if err := op.awaitNotes(ctx); err != nil {
		return err
	}
	failure, err := op.ask(ctx)
	if failure != nil {
		return failure.err
	}
	if err == nil {
		op.leaveWord(ctx)
	}
	return err
}

// awaitNotes returns once the store has all that this node has to tell it of the keys,
// which would otherwise arrive afterwards and undo the pardon.
func (op *operation) awaitNotes(ctx context.Context) error {
	for waited := time.Duration(0); waited < longestCatchUp; waited += catchUpPoll {
		outage := op.outage.Load()
		if outage != nil {
			return outage.err
		}
		if !op.hasUnwritten() {
			op.sent = op.link.stamp()
			return nil
		}
		if err := clock.Sleep(ctx, catchUpPoll); err != nil {
			return err
		}
	}
	return unavailable(errors.New("it has yet to learn what it missed"))
}

func (op *operation) hasUnwritten() (has bool) {
	op.edit(func(entryAt func(int) entry) {
		for i := range op.checks {
			e := entryAt(i)
			has = has || e.raises > 0 || e.hasNotes()
		}
	})
	return has
}

func (op *operation) pardonLocally() {
	op.edit(func(entryAt func(int) entry) {
		for i := range op.checks {
			e := entryAt(i)
			e.liftBan()
			if op.kind == meter.Reset {
				e.forgetUsage()
			}
		}
	})
}

func (e entry) liftBan() {
	e.state.BannedUntil, e.known().BannedUntil = meter.LongAgo, meter.LongAgo
	if e.guess != nil && e.guess.note != nil {
		e.guess.note.bannedUntil = meter.LongAgo
	}
}

func (e entry) forgetUsage() {
	*e.state = meter.Unused()
	if e.guess != nil && e.guess.note != nil {
		e.guess.note.costs = meter.Unused()
	}
}
