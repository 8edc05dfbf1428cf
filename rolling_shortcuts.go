package weir

// Nearly every decision on a busy key is one of these two, in which nothing has
// expired and no entry is made. Each does what the general way would, with
// fewer calls, or else reports false and does nothing.

// admitBusy admits a cost that fits while the newest entry's slot is still open.
func (s *state) admitBusy(q *quota, now, cost int64, d *Decision) bool {
	return q.algorithm == Rolling && cost <= q.count-(s.total-s.rest) && s.joinSlot(q, now, cost, d)
}

func (s *state) joinSlot(q *quota, now, cost int64, d *Decision) bool {
	if q.count <= slots || cost == 0 || !s.isCurrent(q, now) || !sameSlot(q, s.at, now) {
		return false
	}
	s.at, s.expires, s.total = now, now+q.window, s.total+cost
	d.Allowed, d.Limit, d.Used, d.Remaining = true, q.count, s.total-s.rest, q.count-(s.total-s.rest)
	d.RefillAfter, d.ResetAfter = micros(s.oldestAt()+q.window-now), micros(q.window)
	return true
}

// refuseUsedUp refuses one more request when exactly the count has been used.
func (s *state) refuseUsedUp(q *quota, now, cost int64, d *Decision) bool {
	if q.algorithm > SlidingLog || cost != 1 || s.total-s.rest != q.count || !s.isCurrent(q, now) {
		return false
	}
	retry := micros(s.oldestAt() + q.window - now)
	d.Limit, d.Used, d.RetryAfter, d.RefillAfter, d.ResetAfter = q.count, q.count, retry, retry, micros(s.expires-now)
	return true
}

// isCurrent reports whether there is usage, all of it live, and no ban.
func (s *state) isCurrent(q *quota, now int64) bool {
	return s.total != s.rest && now >= s.at && now >= s.bannedUntil && now < s.oldestAt()+q.window
}

func (s *state) oldestAt() int64 {
	if s.older.len == 0 {
		return s.at
	}
	return s.older.firstAt
}
