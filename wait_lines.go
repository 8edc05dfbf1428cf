package weir

import (
	"sync"
	"sync/atomic"
)

// waitingLines has a line for each key that someone waits on. Only the head of
// a line asks the store, so waiters neither stampede nor starve.
type waitingLines struct {
	waiters atomic.Int64 // lets callers skip the lock when nobody waits
	mu      sync.Mutex
	byKey   map[string]*line
}

type line struct {
	head    chan struct{} // full while someone is at the head
	woken   chan struct{} // tells the head that quota was given back
	movesAt atomic.Int64  // when the head expects to go, on the steady clock
	waiters int
}

func (w *waitingLines) find(key string) *line {
	if w.waiters.Load() == 0 {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byKey[key]
}

func (w *waitingLines) join(key string) *line {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiters.Add(1) == 1 {
		w.byKey = map[string]*line{}
	}
	l := w.byKey[key]
	if l == nil {
		l = &line{head: make(chan struct{}, 1), woken: make(chan struct{}, 1)}
		w.byKey[key] = l
	}
	l.waiters++
	return l
}

func (w *waitingLines) leave(key string, l *line) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.waiters--; l.waiters == 0 {
		delete(w.byKey, key)
	}
	if w.waiters.Add(-1) == 0 {
		w.byKey = nil
	}
}

func (w *waitingLines) wake(key string) {
	if l := w.find(key); l != nil {
		select {
		case l.woken <- struct{}{}:
		default:
		}
	}
}
