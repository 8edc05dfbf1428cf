package failover

import (
	"cmp"
	"slices"

	"github.com/weir/weir/internal/meter"
)

// The store's answer on a key is not enough while it may be missing something:
// this node's notes, other nodes' notes, or what it has lost. The key is then held
// to this node's share as well.

func (op *operation) mayBeHeld() bool {
	return op.kind == meter.Take && (op.link.unwritten.Load() > 0 || op.isCatchingUp())
}

func (op *operation) isHeld(e entry) bool {
	if op.isLost(e.memo) || op.isForestalled(e.memo) || slices.Contains(op.heldAtFirst, e.tableKey) {
		return true
	}
	return e.limit.Policy == Local && (e.hasNotes() || op.isDown() || op.isCatchingUp())
}

// troubledSince returns when the store was last known to be missing nothing.
func (op *operation) troubledSince() int64 {
	if op.isCatchingUp() {
		return op.catchUp.Load().since
	}
	return op.sent.steady
}

func (op *operation) isAnyHeld(entryAt func(int) entry) bool {
	for i := range op.checks {
		if op.isHeld(entryAt(i)) {
			return true
		}
	}
	return false
}

// refuseByShare refuses, without the store, what the shares have no room for. If
// they have, the store is to make the charge refundable, as they may not by its answer.
func (op *operation) refuseByShare() (isRefused bool) {
	op.edit(func(entryAt func(int) entry) {
		for i := range op.checks {
			if op.isHeld(entryAt(i)) {
				op.heldAtFirst = append(op.heldAtFirst, op.keys[i])
			}
		}
		if len(op.heldAtFirst) == 0 {
			return
		}
		isRefused = !areAllowed(op.applyShares(entryAt, meter.Peek, op.troubledSince(), op.isHeld))
		if isRefused {
			op.adopt(op.applyShares(entryAt, meter.Take, op.troubledSince(), op.isHeld))
			return
		}
		for i := range op.checks {
			op.checks[i].Ticket.ID = cmp.Or(op.checks[i].Ticket.ID, newID())
		}
	})
	return isRefused
}

// holdToShares does to the shares what the store has done.
func (op *operation) holdToShares(entryAt func(int) entry) []meter.Step {
	if op.kind == meter.Settle {
		for i := range op.checks {
			e := entryAt(i)
			if op.isHeld(e) {
				e.beginGuess(op.troubledSince())
				e.settleShare(&op.checks[i])
			}
		}
		return nil
	}
	kind := op.kind
	if !op.isAllowed() {
		kind = meter.Peek
	}
	return op.applyShares(entryAt, kind, op.troubledSince(), op.isHeld)
}

// overrule makes the store's decisions no looser than those on the shares.
func (op *operation) overrule(entryAt func(int) entry, shares []meter.Step) {
	if op.isAllowed() && !areAllowed(shares) {
		for i := range op.checks {
			op.takeBack(entryAt(i), &op.checks[i])
		}
		op.adopt(shares)
		return
	}
	for i := range op.checks {
		d, share := &op.checks[i].Decision, &shares[i].Decision
		if !d.Allowed || !share.Allowed {
			continue
		}
		d.Delay = max(d.Delay, share.Delay)
		if share.Remaining < d.Remaining {
			d.Remaining, d.RefillAfter = share.Remaining, share.RefillAfter
		}
	}
}

// takeBack refunds what the store has charged. It leaves what restoring the key will hide,
// since a refund that came after that would take from the restored usage.
func (op *operation) takeBack(e entry, c *Check) {
	charged := op.charged(c)
	refund := charged - op.hidden(e, c, charged)
	if c.Ticket.ID == 0 || refund == 0 {
		return
	}
	e.beginGuess(op.troubledSince())
	e.foreseeRefund(c.Ticket, refund)
	op.noteRefund(e, c.Ticket, refund)
}

func (op *operation) adopt(refusal []meter.Step) {
	for i := range op.checks {
		op.checks[i].Decision, op.checks[i].Ticket = refusal[i].Decision, meter.Ticket{}
	}
}

func areAllowed(steps []meter.Step) bool {
	for i := range steps {
		if !steps[i].Decision.Allowed {
			return false
		}
	}
	return true
}
