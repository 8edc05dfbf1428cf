package redisstore

const MaxFlights = maxFlights

// Load returns how many requests are queued, and how many goroutines send them.
func (s *Store) Load() (queued, senders int) {
	s.batcher.mu.Lock()
	defer s.batcher.mu.Unlock()
	for _, l := range s.batcher.lanes {
		queued, senders = queued+len(l.queue), senders+l.senders
	}
	return queued, senders
}

// Key returns the name in Redis of a state.
func (s *Store) Key(name, key string) string { return stateKey(s.prefix, name, key) }
