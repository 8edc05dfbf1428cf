package storetest_test

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/weir/weir"
)

// mapStore is the least that a store can be. One on a database would use a
// transaction for the lock and the server's clock for now, and would delete each
// state after its Write.Expires.
type mapStore struct {
	mu     sync.Mutex
	states map[stateID][]byte
	now    func() time.Time
}

type stateID struct{ name, key string }

func (s *mapStore) Apply(_ context.Context, op *weir.Op) error {
	s.mu.Lock()
	defer s.mu.Unlock()

	states := make([][]byte, len(op.Checks))
	for i, c := range op.Checks {
		states[i] = s.states[stateID{c.Name, c.Key}]
	}
	writes, err := op.Step(states, s.now())
	for _, w := range writes {
		c := op.Checks[w.Check]
		if id := (stateID{c.Name, c.Key}); w.State == nil {
			delete(s.states, id)
		} else {
			s.states[id] = w.State
		}
	}
	return err
}

// A store locks, loads, calls Op.Step and saves. That gives it every algorithm
// and operation, and storetest.Run(t, store) checks it.
func Example_customStore() {
	store := &mapStore{states: map[stateID][]byte{}, now: time.Now}
	lim, err := weir.New("login", weir.PerMinute(2), weir.WithStore(store))
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		d, err := lim.Allow(context.Background(), "alice")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(d.Allowed, d.Remaining)
	}
	// Output:
	// true 1
	// true 0
	// false 0
}
