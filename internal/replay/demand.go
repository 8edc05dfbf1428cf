package replay

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/plain"
	"github.com/weir/weir/internal/trailing"
)

// listedClients is how many of the busiest keys are listed, and of the most refused.
const listedClients = 10

// A demand measures what keys asked for, whether or not they got it.
type demand struct {
	windows []window
	keys    []keyDemand
	counts  []peakCount // for each key, one for each window
}

type keyDemand struct {
	id       string
	requests int64
}

type peakCount struct {
	trailing.Count
	peak int64
}

func newDemand(limits []weir.Limit) *demand {
	d := new(demand)
	for _, limit := range limits {
		d.windows = append(d.windows, window{Limit: limit})
	}
	return d
}

// add counts a request. One that is refunded needs room, but does not keep it.
func (d *demand) add(key int, id string, at, cost int64, keeps bool) {
	k := grown(&d.keys, key)
	if k.requests++; k.requests == 1 {
		k.id = strings.Clone(id)
	}
	for i := range d.windows {
		c := grown(&d.counts, key*len(d.windows)+i)
		if keeps {
			c.peak = max(c.peak, c.Add(at, d.windows[i].lapses(at), cost))
		} else {
			c.peak = max(c.peak, c.At(at)+cost)
		}
	}
}

func (d *demand) peak(key, window int) int64 { return d.counts[key*len(d.windows)+window].peak }

// traffic sums the demand up, given how often each key was refused.
func (d *demand) traffic(refused map[int]int64) (t Traffic) {
	var keys []int
	for key, k := range d.keys {
		if k.requests > 0 {
			keys = append(keys, key)
		}
	}
	if t.Clients = int64(len(keys)); len(keys) == 0 {
		return t
	}
	peaks := make([]int64, len(keys))
	for i := range d.windows {
		for j, key := range keys {
			peaks[j] = d.peak(key, i)
		}
		slices.Sort(peaks)
		sparing := func(perMille int) int64 { return peaks[(len(peaks)*perMille+999)/1000-1] }
		t.Limits = append(t.Limits, Sparing{d.windows[i].name(), sparing(500), sparing(990), sparing(999), sparing(1000)})
	}

	byRequests := func(a, b int) int {
		if order := cmp.Compare(d.keys[b].requests, d.keys[a].requests); order != 0 {
			return order
		}
		return cmp.Compare(d.keys[a].id, d.keys[b].id)
	}
	listed := first(keys, byRequests)
	keys = slices.DeleteFunc(keys, func(key int) bool { return refused[key] == 0 })
	listed = append(listed, first(keys, func(a, b int) int { return cmp.Or(cmp.Compare(refused[b], refused[a]), byRequests(a, b)) })...)
	slices.SortFunc(listed, byRequests)
	for _, key := range slices.Compact(listed) {
		client := Client{ID: plain.Escape(d.keys[key].id), Requests: d.keys[key].requests, Refused: refused[key]}
		for i := range d.windows {
			client.Peaks = append(client.Peaks, d.peak(key, i))
		}
		t.Busiest = append(t.Busiest, client)
	}
	return t
}

// first returns the keys that would be listed first, without sorting them all.
func first(keys []int, order func(a, b int) int) (best []int) {
	for _, key := range keys {
		if len(best) < listedClients || order(key, best[len(best)-1]) < 0 {
			i, _ := slices.BinarySearchFunc(best, key, order)
			best = slices.Insert(best, i, key)
			best = best[:min(len(best), listedClients)]
		}
	}
	return best
}
