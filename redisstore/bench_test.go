package redisstore_test

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/internal/storeclock"
	"github.com/weir/weir/redisstore"
)

// BenchmarkRefundsOnLongLog times 512 refunds at once on a sliding log of 100,000
// entries. One client can cause that, so it must stay within a limiter's timeout.
func BenchmarkRefundsOnLongLog(b *testing.B) {
	const entries, refunds = 100_000, 512
	client := redistest.Start(b).Client()
	store := redisstore.New(client)
	apply := func(kind weir.OpKind, c weir.Check, micros int) weir.Check {
		op := &weir.Op{Kind: kind, Checks: []weir.Check{c}}
		if err := store.Apply(storeclock.At(b.Context(), epoch.Add(time.Duration(micros)*time.Microsecond)), op); err != nil {
			b.Error(err)
		}
		return op.Checks[0]
	}
	limit := weir.Limit{Count: entries, Window: time.Hour, Algorithm: weir.SlidingLog}
	charges := make([]weir.Check, entries)
	for i := range charges {
		charges[i] = apply(weir.OpTake, weir.Check{Limit: limit, Cost: 1, Ticket: weir.Ticket{ID: 1}}, i)
		charges[i].Cost, charges[i].Refund = 0, 1
	}
	key := store.Key("", "")
	full := client.Get(b.Context(), key).Val()
	for name, among := range map[string]int{"oldest": refunds, "scattered": entries} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				client.Set(b.Context(), key, full, time.Hour)
				var wg sync.WaitGroup
				for _, i := range rand.Perm(among)[:refunds] {
					wg.Go(func() { apply(weir.OpSettle, charges[i], entries) })
				}
				wg.Wait()
			}
		})
	}
}
