package redisstore

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/storeclock"
)

// A request is an operation in the form that the script reads. It shares no
// memory with the operation, whose caller may leave at any time.
type request struct {
	keys      []string
	checks    []byte
	replySize int
	longLog   bool // a state may be too large to read whole

	done  chan struct{} // receives once reply or err is set
	reply string
	err   error

	// Guarded by the batcher's lock.
	abandoned bool
	flight    *flight
}

var requests = sync.Pool{New: func() operand { return &request{done: make(chan struct{}, 1)} }}

// wait reports whether the request was answered before ctx ended. If both have
// happened, as in a process short of CPU, the answer wins.
func (r *request) wait(ctx context.Context) bool {
	select {
	case <-r.done:
		return true
	case <-ctx.Done():
		return len(r.done) > 0 && r.wait(context.Background())
	}
}

// release may be called only once the request has been answered.
func (r *request) release() {
	*r = request{keys: r.keys[:0], checks: r.checks[:0], done: r.done}
	requests.Put(r)
}

const (
	forever     = 1 << 52  // where spans saturate, in microseconds
	serverClock = -1 << 60 // in place of a time that a test has set

	// Layouts are in the notation of Lua's struct library: bytes, one 16-bit
	// number, and doubles.
	checkLayout  = "'<BHBBdddd'"
	detailsSize  = 10 * 8
	answerLayout = "'<Bdddd'"
	answerSize   = 1 + 4*8
	ticketSize   = 3 * 8
)

// The flags that begin an answer.
const (
	allowed = 1 << iota
	banned
	ticketed
	unreadable
	otherPeriod
)

// clockSlack is how far the server's clock may be behind the guess of it
// without costing a calendar limit a second round trip.
const clockSlack = time.Hour

// newRequest encodes op. told has the server's time for any check that needs it.
func (s *Store) newRequest(ctx context.Context, op *weir.Op, told map[int]time.Time) *request {
	r := requests.Get().(*request)
	setTime, isSet := storeclock.From(ctx)
	for i := range op.Checks {
		c := &op.Checks[i]
		d := details{clock: serverClock}
		if isSet {
			d.clock = setTime.UnixMicro()
		}
		if c.Limit.Calendar != 0 {
			guess, known := told[i]
			if !known {
				guess = time.Now().Add(time.Duration(s.skew.Load()))
			}
			d.setPeriods(c.Limit, guess.Add(-clockSlack))
		}
		r.keys = append(r.keys, stateKey(s.prefix, c.Name, c.Key))
		r.appendCheck(op.Kind, c, len(op.Checks)-1-i, d)
	}
	return r
}

// details are the times that a check may need besides its own fields.
type details struct{ clock, periodsFrom, periodEnd, nextPeriodEnd int64 }

func (d *details) setPeriods(limit weir.Limit, from time.Time) {
	end := limit.Calendar.Next(from, limit.Zone)
	d.periodsFrom, d.periodEnd = from.UnixMicro(), end.UnixMicro()
	d.nextPeriodEnd = limit.Calendar.Next(end, limit.Zone).UnixMicro()
}

// appendCheck writes what readCheck in lua/step.lua reads. Most checks leave
// out the second half, which would take the script longer to read than to decide.
func (r *request) appendCheck(kind weir.OpKind, c *weir.Check, following int, d details) {
	algorithm := c.Limit.Algorithm
	if c.Limit.Calendar != 0 {
		algorithm = weir.FixedWindow
	}
	var detailed byte
	if d != (details{clock: serverClock}) || c.Ban > 0 || c.Ticket.ID != 0 {
		detailed = 1
	}
	b := r.checks
	b = append(b, byte(kind), byte(following), byte(following>>8), byte(algorithm), detailed)
	b = appendNumbers(b, c.Limit.Count, c.Limit.Capacity(), toMicros(c.Limit.Window), min(c.Cost, forever))
	if t := c.Ticket; detailed != 0 {
		b = appendNumbers(b, d.clock, min(toMicros(c.Ban), forever), min(c.Refund, forever),
			t.ID, t.At, t.Mark, t.Cost, d.periodsFrom, d.periodEnd, d.nextPeriodEnd)
	}
	r.checks = b
	r.replySize += sizeOfAnswer(kind, c)
	r.longLog = r.longLog || algorithm == weir.SlidingLog
}

func sizeOfAnswer(kind weir.OpKind, c *weir.Check) int {
	if kind == weir.OpTake && c.Ticket.ID != 0 {
		return answerSize + ticketSize
	}
	return answerSize
}

// readReply fills in op's results. If the script did nothing for want of the
// right calendar periods, it returns the time at each check that lacked them.
func (r *request) readReply(op *weir.Op) (times map[int]time.Time, err error) {
	rest := r.reply
	for i := range op.Checks {
		c := &op.Checks[i]
		a := answer(rest[:sizeOfAnswer(op.Kind, c)])
		rest = rest[len(a):]
		switch {
		case a.is(unreadable):
			return nil, fmt.Errorf("redisstore: %w: %s: key %s is damaged, of another type or from a newer release",
				weir.ErrUnreadableState, c.Name, r.keys[i])
		case a.is(otherPeriod):
			if times == nil {
				times = map[int]time.Time{}
			}
			times[i] = time.UnixMicro(a.number(0))
		case op.Kind == weir.OpSettle || op.Kind == weir.OpReset:
			c.Decision = weir.Decision{}
		default:
			a.fill(c)
		}
	}
	return times, nil
}

// An answer is the script's reply to one check: flags, then the cost used, the
// times until a refill and a reset, the wait, and any ticket's ID, At and Mark.
type answer string

func (a answer) is(flag byte) bool { return a[0]&flag != 0 }

func (a answer) number(i int) int64 {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(a[1+8*i : 9+8*i]))))
}

func (a answer) duration(i int) time.Duration {
	if micros := a.number(i); micros < forever {
		return time.Duration(micros) * time.Microsecond
	}
	return math.MaxInt64
}

func (a answer) fill(c *weir.Check) {
	d := weir.Decision{
		Allowed: a.is(allowed), Banned: a.is(banned), Limit: c.Limit.Capacity(),
		Used: a.number(0), RefillAfter: a.duration(1), ResetAfter: a.duration(2),
	}
	if !d.Banned {
		d.Remaining = max(d.Limit-d.Used, 0)
	}
	if d.Allowed {
		d.Delay = a.duration(3)
	} else {
		d.RetryAfter, d.Never = a.duration(3), c.Cost > d.Limit || d.Limit == 0
	}
	c.Decision = d
	if a.is(ticketed) {
		c.Ticket = weir.Ticket{ID: a.number(4), At: a.number(5), Mark: a.number(6), Cost: c.Cost}
	}
}

// appendNumbers writes doubles, which are Lua's own numbers.
func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

// toMicros rounds up, as the limiter does.
func toMicros(d time.Duration) int64 {
	micros := d.Microseconds()
	if d%time.Microsecond > 0 {
		micros++
	}
	return max(micros, 0)
}
