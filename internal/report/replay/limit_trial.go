package replay

import (
	"runtime"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/report/accesslog"
	"github.com/weir/weir/internal/rules/engine"
)

// limitRule is what the gateway calls the rule that --limit makes.
const limitRule = "default"

// A limitTrial holds every client to one limit. There is nothing to match, and the log
// has numbered the clients, so it applies the algorithm itself: through the engine and
// a store, which name, hash and lock each key, it takes several times as long.
type limitTrial struct {
	quota  meter.Quota
	states table[seatState]
	steps  [1]meter.Step

	tally   limitTally
	refused mostRefused // nil if another trial notes them
	list    *refusalList
}

type seatState struct {
	meter.State
	isSeen bool
}

func newLimitTrial(limit weir.Limit, list *refusalList) *limitTrial {
	if limit.Calendar != 0 {
		limit.Algorithm = weir.FixedWindow
	}
	t := &limitTrial{tally: limitTally{window: window{Limit: limit}}, list: list}
	t.quota = meter.Quota{
		Count: limit.Count, Capacity: limit.Capacity(), Window: meter.Span(limit.Window), Algorithm: meter.Algorithm(limit.Algorithm),
		Calendar: meter.Calendar(limit.Calendar), Anchor: uint8(limit.Anchor), Zone: limit.Zone,
	}
	t.steps[0] = meter.Step{Quota: &t.quota, Cost: 1}
	return t
}

func (t *limitTrial) play(b *batch) error {
	for i := range b.entries {
		if i%blockSize == 0 {
			t.fetch(b.seats[i:min(i+blockSize, len(b.entries))])
		}
		e, seat := &b.entries[i], int(b.seats[i])
		d := t.decide(seat, e.At)
		if d.Allowed {
			t.tally.bin(b.start, e.At).Admitted++
			t.tally.admit(b.start, seat, e.At, 1, d.Delay, d.Delay)
			continue
		}
		if err := t.refuse(b.start, seat, e); err != nil {
			return err
		}
	}
	return nil
}

// fetch brings the seats' states into the cache.
func (t *limitTrial) fetch(seats []int32) {
	for _, seat := range seats {
		runtime.KeepAlive(t.states.at(int(seat)).Older.Bytes())
		t.tally.admitted.at(int(seat)).Fetch()
	}
}

func (t *limitTrial) decide(seat int, at int64) *meter.Decision {
	state, step := t.states.at(seat), &t.steps[0]
	if !state.isSeen {
		*state = seatState{meter.Unused(), true}
	}
	step.Clock, step.State = at, state.State
	meter.Apply(meter.Take, t.steps[:])
	if step.Changed {
		state.State = step.State
	}
	return &step.Decision
}

func (t *limitTrial) refuse(start int64, seat int, e *accesslog.Entry) error {
	t.tally.refuse(start, seat, int(e.Number), e.At)
	if t.refused != nil {
		t.refused.add(int(e.Number), e.Client.Key, e.At, targetOf(e))
	}
	if t.list == nil {
		return nil
	}
	return t.list.add(e, refusal{Rule: limitRule, Algorithm: t.tally.Algorithm, Key: e.Client.Key, Outcome: engine.Refused.String()})
}
