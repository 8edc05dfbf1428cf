package storetest_test

import (
	"context"
	"errors"
	"hash/crc32"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/storetest"
)

func TestMemoryStore(t *testing.T) {
	store, err := weir.NewMemoryStore(weir.DefaultMemory)
	if err != nil {
		t.Fatal(err)
	}
	storetest.Run(t, store)
}

func TestExampleStoreWithClock(t *testing.T) {
	var clock time.Time
	store := &mapStore{states: map[stateID][]byte{}, now: func() time.Time { return clock }}
	storetest.Run(t, store, storetest.WithClock(func(now time.Time) { clock = now }))
}

type partitioned struct{ weir.Store }

func (partitioned) Partition(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % 1000) }

func (p partitioned) Apply(ctx context.Context, op *weir.Op) error {
	for _, c := range op.Checks {
		if p.Partition(c.Key) != p.Partition(op.Checks[0].Key) {
			return errors.New("the operation spans two partitions")
		}
	}
	return p.Store.Apply(ctx, op)
}

func TestPartitionsAreRespected(t *testing.T) {
	storetest.Run(t, partitioned{&mapStore{states: map[stateID][]byte{}, now: time.Now}})
}
