package trailing

import (
	"math/rand/v2"
	"testing"
)

func TestCountEqualsASumOverAllCosts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, window := range []int64{1, 7, 100} {
		var count Count
		var all []entry
		now := int64(-500)
		for range 3000 {
			now += random.Int64N(4)
			if random.IntN(200) == 0 {
				now += window
			}
			cost := random.Int64N(4)
			all = append(all, entry{now + window, cost})
			var want int64
			for _, e := range all {
				if e.lapses > now {
					want += e.cost
				}
			}
			if got := count.Add(now, now+window, cost); got != want {
				t.Fatalf("window %d, at %d: got %d, want %d", window, now, got, want)
			}
		}
		if limit := 4 * int(window+1); cap(count.earlier) > limit {
			t.Errorf("window %d: room for %d entries, want at most %d", window, cap(count.earlier), limit)
		}
	}
}
