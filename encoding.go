package weir

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// stateFormat is the first byte of an encoded state. docs/stores.md describes
// the rest, and every release must read testdata/state-v1.txt.
const stateFormat = 1

var errDamaged = errors.New("it is damaged")

func (s *state) encode() []byte {
	b := append(make([]byte, 0, 40+8*s.older.len), stateFormat)
	banLeft := max(s.bannedUntil-s.at, 0)
	for _, n := range [...]int64{s.at, s.expires - s.at, banLeft, s.total, s.rest, s.id, s.mark, int64(s.older.len)} {
		b = binary.AppendVarint(b, n)
	}
	previous := entry{s.at, s.rest}
	for i := range s.older.len {
		e := *s.older.get(i)
		b = binary.AppendVarint(b, e.at-previous.at)
		b = binary.AppendVarint(b, e.sum-previous.sum)
		previous = e
	}
	return b
}

func (s *state) decode(q *quota, b []byte) error {
	if b[0] != stateFormat {
		return fmt.Errorf("it has format %d, and this release reads format %d", b[0], stateFormat)
	}
	r := varintReader{rest: b[1:]}
	s.at = r.next()
	s.expires, s.bannedUntil = s.at+r.next(), s.at+r.next()
	s.total, s.rest, s.id, s.mark = r.next(), r.next(), r.next(), r.next()
	e := entry{s.at, s.rest}
	for n := r.next(); n > 0 && !r.failed; n-- {
		gap, cost := r.next(), r.next()
		if e.at += gap; cost <= 0 || cost > maxUsed || s.older.len > 0 && gap <= 0 || e.at >= s.at || e.at <= s.at-q.window {
			return errDamaged
		}
		e.sum += cost
		s.older.push(e)
	}
	if r.failed || len(r.rest) > 0 || !s.plausible(q) {
		return errDamaged
	}
	return nil
}

// plausible reports whether the algorithms could have made this state.
func (s *state) plausible(q *quota) bool {
	within := func(n, most int64) bool { return 0 <= n && n <= most }
	if !within(s.at-longAgo, -2*longAgo) || !within(s.bannedUntil-s.at, 2*forever) {
		return false
	}
	life := s.expires - s.at
	switch q.algorithm {
	case Rolling, SlidingLog:
		return within(s.total-s.rest, maxUsed) && within(s.total-s.sumBefore(s.older.len), maxUsed) &&
			within(life+q.window, 2*q.window)
	case SlidingCounter:
		return s.older.len == 0 && within(s.total, maxUsed) && within(s.rest, maxUsed) && within(life+q.window, 3*q.window)
	default:
		return s.older.len == 0 && within(s.total, maxUsed) && within(s.rest, max(q.window-1, 0)) && within(life, forever)
	}
}

// A varintReader remembers a failure, so that a run of reads needs one check.
type varintReader struct {
	rest   []byte
	failed bool
}

func (r *varintReader) next() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		r.failed = true
		return 0
	}
	r.rest = r.rest[size:]
	return n
}
