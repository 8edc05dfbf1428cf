package weir

import (
	"fmt"
	"time"
)

// A Write is a change that a store must save.
type Write struct {
	Check   int       // index into Op.Checks
	State   []byte    // nil means delete
	Expires time.Time // from then on the state may be deleted
}

// Step carries op out on encoded states, one for each check and empty where
// there is none. It fills in the checks' results and returns what changed. It
// has no other effect, so a store that loses a race can call it again.
func (op *Op) Step(encoded [][]byte, now time.Time) ([]Write, error) {
	states := make([]*State, len(encoded))
	for i := range encoded {
		states[i] = new(NewState(encoded[i]))
	}
	if err := op.StepInPlace(states, now); err != nil {
		return nil, err
	}
	var writes []Write
	for i, s := range states {
		if state, expires, changed := s.Changed(); changed {
			writes = append(writes, Write{Check: i, State: state, Expires: expires})
		}
	}
	return writes, nil
}

// A State is a stored state that several operations work on in turn. It is
// decoded and encoded once for them all, which matters for a long [SlidingLog].
type State struct {
	encoded          []byte
	decoded, changed bool
	changedAt        time.Time
	state            state
}

// NewState wraps what a store has loaded, which is empty if it found nothing.
func NewState(encoded []byte) State { return State{encoded: encoded} }

// Changed returns what the store must save, as a [Write] does, if anything.
func (s *State) Changed() (encoded []byte, expires time.Time, changed bool) {
	if lifetime := s.state.lifetime(); s.changed && lifetime > s.changedAt.UnixMicro() {
		return s.state.encode(), time.UnixMicro(lifetime), true
	}
	return nil, s.changedAt, s.changed
}

func (s *State) decode(q *quota) error {
	if s.decoded {
		return nil
	}
	if s.state = unusedState(); len(s.encoded) > 0 {
		if err := s.state.decode(q, s.encoded); err != nil {
			return err
		}
	}
	s.decoded = true
	return nil
}

// StepInPlace is [Op.Step] for a store that commits many operations together.
// It changes the states in place, or none of them if it fails.
func (op *Op) StepInPlace(states []*State, now time.Time) error {
	if len(states) != len(op.Checks) {
		return fmt.Errorf("weir: %d states given for %d checks", len(states), len(op.Checks))
	}
	steps := make([]step, len(states))
	allFit := true
	for i, s := range states {
		p := &steps[i]
		var err error
		if *p, err = op.Checks[i].step(); err != nil {
			return err
		}
		if op.Kind == OpReset {
			continue // even a state that cannot be read
		}
		if err := s.decode(p.quota); err != nil {
			return fmt.Errorf("%w: %s: %w", ErrUnreadableState, op.Checks[i].Name, err)
		}
		p.clock = now.UnixMicro()
		allFit = p.measure(op.Kind, &s.state) && allFit
	}
	for i, s := range states {
		p := &steps[i]
		if p.finish(op.Kind, allFit, &s.state) {
			s.decoded, s.changed, s.changedAt = true, true, now
		}
		op.Checks[i].Decision, op.Checks[i].Ticket = p.decision, p.ticket
	}
	return nil
}
