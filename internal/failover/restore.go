package failover

// restore has a memo, whose key is locked, written back to the store.
func (s *server) restore(m *memo) {
	if m.isToBeRestored {
		return
	}
	m.isToBeRestored = true
	m.raises++
	s.link.unwritten.Add(1)
	s.backlog.mu.Lock()
	s.backlog.lost = append(s.backlog.lost, m)
	s.backlog.mu.Unlock()
	s.repairs.request(0)
}

// restoreAll does so for every memo that the latest loss covers, and returns how many.
func (s *server) restoreAll() (keys int64) {
	l := s.marker.loss.Load()
	s.link.eachMemo(func(m *memo) {
		if l.covers(m) && s.holds(m) {
			s.restore(m)
			keys++
		}
	})
	s.repairs.request(0)
	return keys
}

func (b *backlog) takeLost(most int) (lost []*memo) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := min(most, len(b.lost))
	lost, b.lost = b.lost[:n:n], b.lost[n:]
	if len(b.lost) == 0 {
		b.lost = nil
	}
	return lost
}
