package weir

// Rolling and SlidingLog remember costs by the time of their admission. The
// newest entry is (s.at, s.total) and the others are in s.older. An entry holds
// the running sum up to and including it, so usage is one subtraction, a retry
// time is one binary search, and removing an entry merges it into the next.
//
// Rolling differs only in that entries within one slot may merge. A merged cost
// takes the later time, so it is remembered too long, by less than a slot, and
// never too briefly. Counting in sub-windows and erring strict is a known
// technique, described by Figma in 2017.

// slots is the number of slots in a window. A span of one window touches at
// most slots+1 of them, which bounds the entries.
const slots = 64

func (s *state) rollingUsed(q *quota, now int64) int64 {
	if s.older.len == 0 || s.older.firstAt > now-q.window {
		return s.total - s.rest
	}
	return s.total - s.older.get(s.older.countBefore(now-q.window+1)-1).sum
}

func (s *state) rollingFallsTo(q *quota, target int64) int64 {
	if s.older.len == 0 {
		return s.at + q.window
	}
	// Every entry holds some cost, so the first is enough to fall by one.
	if target == s.total-s.rest-1 {
		return s.older.firstAt + q.window
	}
	return s.entryAt(s.older.countBelow(s.total-target)) + q.window
}

func (s *state) rollingCharge(q *quota, now, cost int64) {
	for s.older.len > 0 && s.older.firstAt <= now-q.window {
		s.rest = s.older.pop().sum
	}
	if !s.makesNoEntry(q, now) {
		s.older.push(entry{at: s.at, sum: s.total})
	}
	s.total += cost
	s.expires = now + q.window
}

// makesNoEntry reports whether a cost at now goes into the newest entry. If not,
// it has left room for one more.
func (s *state) makesNoEntry(q *quota, now int64) bool {
	merges := q.algorithm == Rolling
	if now == s.at || merges && q.count > slots && sameSlot(q, s.at, now) {
		return true
	}
	if s.total == s.sumBefore(s.older.len) {
		return true // it was refunded, and is free to use
	}
	if !merges || s.older.len < slots {
		return false
	}
	for i := range s.older.len {
		if sameSlot(q, s.entryAt(i), s.entryAt(i+1)) {
			s.older.remove(i)
			return false
		}
	}
	return true // slots+1 entries in as many slots: now is in the last of them
}

func (s *state) rollingRefund(q *quota, t Ticket, n int64) {
	if t.At <= s.at-q.window {
		return // its entry may be gone, and the next is someone else's
	}
	// Entries only move forward in time, so the first not before the ticket holds it.
	i := s.older.countBefore(t.At)
	held := s.sumBefore(i+1) - s.sumBefore(i)
	n = min(n, held)
	for j := i; j < s.older.len; j++ {
		s.older.get(j).sum -= n
	}
	s.total -= n
	if n == held && i < s.older.len {
		s.older.remove(i)
	}
	s.expires = s.at
	if s.total != s.rest {
		s.expires = s.entryAt(s.older.countBelow(s.total)) + q.window
	}
}

// entryAt returns the time of entry i, where the newest is number s.older.len.
func (s *state) entryAt(i int) int64 {
	if i == s.older.len {
		return s.at
	}
	return s.older.get(i).at
}

// sumBefore returns the running sum of the entries before number i.
func (s *state) sumBefore(i int) int64 {
	switch i {
	case 0:
		return s.rest
	case s.older.len + 1:
		return s.total
	}
	return s.older.get(i - 1).sum
}

// sameSlot reports whether two times less than a window apart share a slot.
func sameSlot(q *quota, earlier, later int64) bool {
	return (later-earlier)*slots <= floorMod(later*slots, q.window)
}
