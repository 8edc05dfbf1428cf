package weir_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/weir/weir"
)

func Example() {
	lim, err := weir.New("api", weir.PerMinute(2))
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		d, err := lim.Allow(context.Background(), "alice")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(d.Allowed, d.Remaining, d.RetryAfter.Round(time.Minute))
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 1m0s
}

func ExampleParseLimit() {
	limit, _ := weir.ParseLimit("5 per 15 minutes")
	fmt.Println(limit)
	_, err := weir.ParseLimit("100/month")
	fmt.Println(err)
	// Output:
	// 5/15m
	// limit "100/month": do you mean 30 days or a calendar month? Write 100/30d or 100/calendar-month
}

func ExampleAllowAll() {
	perUser, _ := weir.New("user", weir.PerMinute(5))
	perTeam, _ := weir.New("team", weir.PerMinute(2))
	for _, user := range []string{"alice", "bob", "carol"} {
		v, _ := weir.AllowAll(context.Background(), perUser.Charge(user, 1), perTeam.Charge("sales", 1))
		if !v.Allowed {
			fmt.Println(user, "is refused by the", v.Limiter.Name(), "limit")
		}
	}
	// Output: carol is refused by the team limit
}

func ExampleLimiter_Reserve() {
	ctx := context.Background()
	tokens, _ := weir.New("tokens", weir.PerHour(10_000))

	r, err := tokens.Reserve(ctx, "alice", 4000) // the most that the job can use
	if err != nil || !r.Allowed {
		return
	}
	if err := r.Settle(ctx, 1500); err != nil { // what it did use
		log.Fatal(err)
	}

	d, _ := tokens.Peek(ctx, "alice")
	fmt.Println(d.Used, d.Remaining)
	// Output: 1500 8500
}

func ExampleLimiter_WithCount() {
	ctx := context.Background()
	free, _ := weir.New("plan", weir.PerDay(100))
	d, _ := free.AllowN(ctx, "alice", 100)
	fmt.Println(d.Remaining)

	d, _ = free.WithCount(1000).Peek(ctx, "alice")
	fmt.Println(d.Remaining)
	// Output:
	// 0
	// 900
}

func ExampleLimiter_Wait() {
	// A leaky bucket spaces the calls evenly, 10 ms apart.
	lim, _ := weir.New("outgoing", weir.Limit{Count: 100, Window: time.Second, Algorithm: weir.LeakyBucket})
	for job := range 3 {
		if err := lim.Wait(context.Background(), "partner"); err != nil {
			log.Fatal(err)
		}
		fmt.Println("job", job)
	}
	// Output:
	// job 0
	// job 1
	// job 2
}

func ExampleWithClock() {
	now := time.Date(2030, time.March, 31, 18, 0, 0, 0, time.UTC)
	quota, _ := weir.New("quota", weir.Limit{Count: 1, Calendar: weir.CalendarMonth},
		weir.WithClock(func() time.Time { return now }))

	d, _ := quota.Allow(context.Background(), "alice")
	fmt.Println(d.Allowed, d.ResetAfter)
	now = now.Add(d.ResetAfter)
	d, _ = quota.Allow(context.Background(), "alice")
	fmt.Println(d.Allowed, d.ResetAfter)
	// Output:
	// true 6h0m0s
	// true 720h0m0s
}
