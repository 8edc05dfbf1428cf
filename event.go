package weir

import "time"

// An EventKind says what an [Event] reports.
type EventKind uint8

const (
	// EventDecision gives a Key and its Decision, or the Err that prevented one.
	// Of several limits that refuse together, only those that refused report.
	EventDecision EventKind = iota
	// EventStoreCall gives the Duration of a call to a shared store, and its Err.
	EventStoreCall
	// EventStoreDown gives the Err that began an outage. Of the limiters on the
	// store, only the one that met it reports.
	EventStoreDown
	// EventStoreUp gives the Duration of an outage that has ended.
	EventStoreUp
	// EventEviction gives the Count of live keys forgotten to make room for a call.
	EventEviction
)

// An Event is something that a limiter did or met; see [WithObserver].
type Event struct {
	Kind     EventKind
	Limiter  string // its name
	Key      string // as the caller gave it, so it may be a secret
	Decision Decision
	Duration time.Duration
	Count    int64
	Err      error
}

// Stats describes where a limiter keeps its state.
type Stats struct {
	// MemoryStats is of the memory store or, beside a shared store, of the memory
	// that [FailLocal] keeps. Limiters on one store report the same figures.
	MemoryStats
	StoreDown bool
}

// Stats returns the limiter's current figures.
func (l *Limiter) Stats() Stats {
	return Stats{MemoryStats: l.memory.Stats(), StoreDown: l.link != nil && l.link.outage.Load() != nil}
}

func (f *family) emit(e Event) {
	if f.observer != nil {
		e.Limiter = f.name
		f.observer(e)
	}
}
