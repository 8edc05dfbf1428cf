package weir_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir/weir"
)

// A model keeps every charge, and works usage out from the algorithm's
// definition each time, in numbers that cannot overflow. For Rolling it is the
// exact log, which bounds it.
type model struct {
	weir.Limit
	charges []*charged
}

type charged struct{ at, cost int64 }

// clamp makes a clock that has stepped back count as the time of the latest charge.
func (m *model) clamp(now int64) int64 {
	if n := len(m.charges); n > 0 {
		return max(now, m.charges[n-1].at)
	}
	return now
}

func (m *model) since(start, end int64) (cost int64) {
	for _, c := range m.charges {
		if start <= c.at && c.at < end {
			cost += c.cost
		}
	}
	return cost
}

func (m *model) used(now int64) int64 {
	now = m.clamp(now)
	w := m.Window.Microseconds()
	start := now - now%w
	switch m.Algorithm {
	case weir.FixedWindow:
		return m.since(start, now+1)
	case weir.SlidingCounter:
		weighted := product(m.since(start-w, start), start+w-now)
		return weighted.Div(weighted, big.NewInt(w)).Int64() + m.since(start, now+1)
	case weir.TokenBucket, weir.LeakyBucket:
		level := m.level(now)
		return level.Add(level, big.NewInt(w-1)).Div(level, big.NewInt(w)).Int64()
	default:
		return m.since(now-w+1, now+1)
	}
}

// level returns the missing tokens times the window.
func (m *model) level(now int64) *big.Int {
	level, last := new(big.Int), int64(0)
	drain := func(until int64) {
		if level.Sub(level, product(until-last, m.Count)).Sign() < 0 {
			level.SetInt64(0)
		}
		last = until
	}
	for _, c := range m.charges {
		drain(c.at)
		level.Add(level, product(c.cost, m.Window.Microseconds()))
	}
	drain(now)
	return level
}

func product(a, b int64) *big.Int { return new(big.Int).Mul(big.NewInt(a), big.NewInt(b)) }

func (m *model) charge(now, cost int64) *charged {
	c := &charged{m.clamp(now), cost}
	m.charges = append(m.charges, c)
	return c
}

// A trial plays one random schedule to a limiter and its model.
type trial struct {
	story
	model
	rng  *rand.Rand
	open []held
}

type held struct {
	*weir.Reservation
	*charged
}

func newTrial(t *testing.T, a weir.Algorithm, seed uint64) *trial {
	rng := rand.New(rand.NewPCG(seed, uint64(a)))
	counts := []int64{1, 2, 5, 63, 64, 65, 100, 1000, 999_983, weir.MaxCount}
	windows := []time.Duration{time.Millisecond, 1237 * time.Microsecond, time.Second, time.Minute, 7 * time.Hour, weir.MaxWindow}
	limit := per(counts[rng.IntN(len(counts))], windows[rng.IntN(len(windows))], a)
	if (a == weir.TokenBucket || a == weir.LeakyBucket) && rng.IntN(2) == 0 {
		limit.Burst = 1 + rng.Int64N(min(3*limit.Count, weir.MaxCount))
	}
	return &trial{story: tell(t, limit), model: model{Limit: limit}, rng: rng}
}

func (tr *trial) micros() int64 { return tr.now.UnixMicro() }

func (tr *trial) moveClock(mayStepBack bool) {
	w := int64(tr.Window)
	var step int64
	switch n := tr.rng.IntN(100); {
	case n < 25:
	case n < 80:
		step = tr.rng.Int64N(w / 40)
	case n < 90:
		step = tr.rng.Int64N(w / 4)
	case n < 92:
		step = w
	case n < 94:
		step = int64(tr.peek().RefillAfter)
	case mayStepBack:
		step = -tr.rng.Int64N(w / 8)
	}
	*tr.now = tr.now.Add(time.Duration(step))
}

func (tr *trial) randomCost() int64 {
	switch capacity := tr.Capacity(); tr.rng.IntN(20) {
	case 0:
		return 1 + tr.rng.Int64N(capacity+1)
	case 1, 2, 3, 4, 5, 6:
		return 1 + tr.rng.Int64N(capacity/20+1)
	}
	return 1
}

// request asks for a cost, sometimes refundably, and tells the model if it was admitted.
func (tr *trial) request(cost int64) weir.Decision {
	if tr.rng.IntN(3) > 0 {
		d := tr.ask(cost)
		if d.Allowed {
			tr.charge(tr.micros(), cost)
		}
		return d
	}
	r, err := tr.lim.Reserve(tr.Context(), key, cost)
	must(tr.T, err)
	if r.Allowed {
		tr.open = append(tr.open, held{r, tr.charge(tr.micros(), cost)})
	}
	return r.Decision
}

// refund settles a random reservation for less, if it is eligible.
func (tr *trial) refund(eligible func(held) bool) {
	if len(tr.open) == 0 {
		return
	}
	i := len(tr.open) - 1 - tr.rng.IntN(min(len(tr.open), 1+tr.rng.IntN(30)))
	if h := tr.open[i]; eligible(h) {
		tr.open = append(tr.open[:i], tr.open[i+1:]...)
		h.cost = tr.rng.Int64N(h.cost) * tr.rng.Int64N(2)
		must(tr.T, h.Settle(tr.Context(), h.cost))
	}
}

// checkPromises asks the limiter itself, at this instant and at those that d names.
func (tr *trial) checkPromises(cost int64, d weir.Decision) {
	start := *tr.now
	defer func() { *tr.now = start }()
	turnsAt := func(what string, after time.Duration, cost int64) {
		tr.Helper()
		for _, early := range []time.Duration{time.Microsecond, 0} {
			*tr.now = start.Add(after - early)
			v, err := weir.PeekAll(tr.Context(), tr.lim.Charge(key, cost))
			must(tr.T, err)
			if v.Allowed != (early == 0) {
				tr.Fatalf("%v before %s of %+v: allowed is %v", early, what, d, v.Allowed)
			}
		}
	}
	expect(tr.T, "remaining", d.Remaining, max(tr.Capacity()-d.Used, 0))
	expect(tr.T, "never", d.Never, cost > tr.Capacity())
	if !d.Allowed && !d.Never {
		turnsAt("RetryAfter", d.RetryAfter, cost)
	}
	if d.Used > 0 {
		turnsAt("RefillAfter", d.RefillAfter, d.Remaining+1)
		turnsAt("ResetAfter", d.ResetAfter, tr.Capacity())
	}
}

func trials(t *testing.T, play func(*trial), algorithms ...weir.Algorithm) {
	t.Helper()
	each(t, func(t *testing.T, a weir.Algorithm) {
		for seed := range uint64(60) {
			t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { play(newTrial(t, a, seed)) })
		}
	}, algorithms...)
}

func TestAlgorithmsAgreeWithTheirModels(t *testing.T) {
	trials(t, func(tr *trial) {
		if tr.Algorithm == weir.Rolling && tr.Count > 64 {
			tr.Count = 1 + tr.Count%64
			tr.story = tr.withCount(tr.Count)
		}
		for range 300 {
			tr.moveClock(true)
			used, cost := tr.used(tr.micros()), tr.randomCost()
			fits := used+cost <= tr.Capacity()
			if fits && used == 0 {
				tr.charges = nil // a key starts afresh once its usage has gone
			}
			turn := tr.level(tr.clamp(tr.micros()))
			d := tr.request(cost)
			expect(tr.T, "allowed", d.Allowed, fits)
			expect(tr.T, "used", d.Used, tr.used(tr.micros()))
			if fits && tr.Algorithm == weir.LeakyBucket && turn.Sign() > 0 {
				wait := turn.Add(turn, big.NewInt(tr.Count-1)).Div(turn, big.NewInt(tr.Count)).Int64()
				expect(tr.T, "delay", d.Delay.Microseconds(), tr.clamp(tr.micros())-tr.micros()+wait)
			}
			tr.checkPromises(cost, d)
			if tr.rng.IntN(4) == 0 && d.Used > 0 {
				tr.refund(tr.refundsExactly)
				if tr.used(tr.micros()) == 0 {
					tr.charges = nil
				}
			}
		}
	})
}

// refundsExactly leaves a bucket's other refunds, which are cautious, to the test below.
func (tr *trial) refundsExactly(h held) bool {
	return tr.Algorithm < weir.TokenBucket || len(tr.charges) > 0 && h.charged == tr.charges[len(tr.charges)-1]
}

func TestBucketsNeverRefundTooMuch(t *testing.T) {
	trials(t, func(tr *trial) {
		for range 200 {
			tr.moveClock(false)
			cost := tr.randomCost()
			d := tr.request(cost)
			if least := tr.used(tr.micros()); d.Used < least {
				tr.Fatalf("%d used, but %d had the refunded costs never been charged", d.Used, least)
			}
			tr.checkPromises(cost, d)
			if tr.rng.IntN(3) == 0 {
				tr.refund(func(held) bool { return true })
			}
		}
	}, weir.TokenBucket, weir.LeakyBucket)
}

func TestRollingKeepsItsPromises(t *testing.T) {
	trials(t, func(tr *trial) {
		w := tr.Window.Microseconds()
		for range 800 {
			tr.moveClock(false)
			now, cost := tr.micros(), tr.randomCost()
			d := tr.request(cost)
			if inWindow := tr.used(now); inWindow > tr.Count {
				tr.Fatalf("%d admitted in one window of %v", inWindow, tr.Limit)
			}
			if recent := tr.since(now-w-w/64, now+1); !d.Allowed && recent+cost <= tr.Count {
				tr.Fatalf("cost %d refused with only %d of %v used", cost, recent, tr.Limit)
			}
			tr.checkPromises(cost, d)
			if tr.rng.IntN(6) == 0 {
				tr.refund(func(held) bool { return true })
			}
		}
	}, weir.Rolling)
}
