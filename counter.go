package weir

// SlidingCounter estimates usage as the current window's cost plus the previous
// window's, weighted by how much of it still overlaps and rounded down.

// counters returns the end of the window that holds now, its cost, and the cost
// of the window before. The state expires before a third window begins.
func (s *state) counters(q *quota, now int64) (end, current, previous int64) {
	start := now - floorMod(now, q.window)
	if s.at >= start {
		return start + q.window, s.total, s.rest
	}
	return start + q.window, 0, s.total
}

func (s *state) counterUsed(q *quota, now int64) int64 {
	end, current, previous := s.counters(q, now)
	weighted, _ := mulAddDiv(previous, end-now, 0, q.window)
	return weighted + current
}

func (s *state) counterFallsTo(q *quota, now, target int64) int64 {
	end, current, previous := s.counters(q, now)
	if current > target {
		end, current, previous = end+q.window, 0, current
	}
	// The longest overlap for which previous × overlap < (target − current + 1) × window.
	overlap, _ := mulAddDiv(target-current, q.window, q.window-1, previous)
	return end - min(overlap, q.window)
}

func (s *state) counterCharge(q *quota, now, cost int64) {
	_, current, previous := s.counters(q, now)
	s.at, s.total, s.rest = now, current+cost, previous
	s.expires = s.counterFallsTo(q, now, 0)
}

func (s *state) counterRefund(q *quota, t Ticket, n int64) {
	switch start := s.at - floorMod(s.at, q.window); {
	case t.At >= start:
		s.total -= min(n, s.total)
	case t.At >= start-q.window:
		s.rest -= min(n, s.rest)
	}
	s.expires = s.counterFallsTo(q, s.at, 0)
}
