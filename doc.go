// Package weir is a rate limiter whose limit means what it says: with 100 per
// minute, no 60 seconds ever hold more than 100 admitted requests.
//
//	lim, err := weir.New("api", weir.PerMinute(100))
//	…
//	d, err := lim.Allow(ctx, userID)
//	if !d.Allowed {
//		// Tell the client to come back after d.RetryAfter.
//	}
//
// # Limits
//
// A [Limit] is a count and a window, written as a value or read by [ParseLimit].
// The default [Algorithm], [Rolling], keeps the promise above in bounded memory.
// The others are there for bursts, for pacing and for calendar quotas.
//
// # Operations
//
//   - [Limiter.Allow] and [Limiter.AllowN] decide now.
//   - [Limiter.Wait] blocks until the answer is yes.
//   - [Limiter.Peek] reads a key's usage, and [Limiter.Reset] clears it.
//   - [Limiter.Reserve] charges an estimate, to cancel or settle later.
//   - [Limiter.WithCount] applies another count to the same usage, for plans.
//   - [AllowAll], [ReserveAll], [WaitAll] and [PeekAll] take several limits on
//     several keys, all or nothing.
//
// # Stores
//
// State is kept in a bounded [MemoryStore] unless [WithStore] names a shared
// one, from package redisstore or pgstore. While a shared store fails, the
// limiter's [FailurePolicy] decides.
//
// Package httplimit has the net/http middleware.
package weir
