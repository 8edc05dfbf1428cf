package pgstore

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
)

const (
	// maxWorkers lets one transaction work while another waits for the disk. More
	// would make batches smaller, and take more of the user's pool.
	maxWorkers = 2
	// maxBatchChecks keeps a transaction, and so its locks, to some milliseconds.
	maxBatchChecks = 512
	// maxGathering stops a worker from yielding again in a process that is short of CPU.
	maxGathering = 200 * time.Microsecond
)

// A request is an operation on its way to a transaction. It has its own copy of
// the operation, since the caller may leave at any time.
type request struct {
	ctx  context.Context
	op   weir.Op
	keys []rowKey // one for each check
	err  error    // of this operation alone
	done chan error
}

func newRequest(ctx context.Context, op *weir.Op) *request {
	r := &request{
		ctx:  ctx,
		op:   weir.Op{Kind: op.Kind, Checks: slices.Clone(op.Checks)},
		keys: make([]rowKey, len(op.Checks)),
		done: make(chan error, 1),
	}
	for i := range op.Checks {
		r.keys[i] = keyOf(&op.Checks[i])
	}
	return r
}

// wait returns the answer, or the context's error. If it has both, as in a
// process short of CPU, the answer wins: the other would begin an outage.
func (r *request) wait() error {
	select {
	case err := <-r.done:
		return err
	case <-r.ctx.Done():
		if len(r.done) > 0 {
			return <-r.done
		}
		return r.ctx.Err()
	}
}

// A rowKey has one size whatever the key's, and gives no secret away.
type rowKey [sha256.Size]byte

func keyOf(c *weir.Check) rowKey {
	b := binary.BigEndian.AppendUint32(make([]byte, 0, 128), uint32(len(c.Name)))
	return sha256.Sum256(append(append(b, c.Name...), c.Key...))
}

// A queue holds the requests that arrive while every worker is busy.
type queue struct {
	mu      sync.Mutex
	waiting []*request
	workers int
}

// add reports whether the caller must start a worker.
func (q *queue) add(r *request) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, r)
	if q.workers == maxWorkers {
		return false
	}
	q.workers++
	return true
}

func (q *queue) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting)
}

// gather lets callers that are ready to run join the queue, for as long as they
// keep coming. It never sleeps. Fuller batches raise throughput by about a quarter.
func (q *queue) gather() {
	for start, seen := time.Now(), -1; time.Since(start) < maxGathering; {
		runtime.Gosched()
		n := q.len()
		if n == seen {
			return
		}
		seen = n
	}
}

// take returns the oldest requests whose callers are still there. A worker that
// is given none must end.
func (q *queue) take() []*request {
	q.gather()
	q.mu.Lock()
	defer q.mu.Unlock()
	var taken []*request
	for checks := 0; len(q.waiting) > 0 && checks < maxBatchChecks; {
		r := q.waiting[0]
		q.waiting[0], q.waiting = nil, q.waiting[1:]
		if r.ctx.Err() == nil {
			taken = append(taken, r)
			checks += len(r.keys)
		}
	}
	if len(taken) == 0 {
		q.workers--
	}
	return taken
}
