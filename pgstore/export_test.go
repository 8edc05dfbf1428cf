package pgstore

const (
	MaxWorkers = maxWorkers
	CreateSQL  = createSQL
)

// Waiting returns how many requests are in the queue.
func (s *Store) Waiting() int {
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	return len(s.queue.waiting)
}
