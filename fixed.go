package weir

import "time"

// FixedWindow keeps one counter, which expires with its window.

func (s *state) fixedCharge(q *quota, now, cost int64) {
	switch {
	case s.total > 0:
	case q.calendar != 0:
		s.expires = q.calendar.Next(time.UnixMicro(now), q.zone).UnixMicro()
	default:
		s.expires = now - floorMod(now, q.window) + q.window
	}
	s.total += cost
}

func (s *state) fixedRefund(n int64) {
	if s.total -= min(n, s.total); s.total == 0 {
		s.expires = s.at
	}
}
