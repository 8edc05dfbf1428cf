package pgstore

import (
	"context"
	"testing"

	"github.com/weir/weir"
)

func TestAnswerWinsOverAnEndedContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 100 {
		r := newRequest(ctx, &weir.Op{})
		newBatch([]*request{r}).answer(nil)
		if err := r.wait(); err != nil {
			t.Fatalf("got %v for a request that was committed", err)
		}
	}
}
