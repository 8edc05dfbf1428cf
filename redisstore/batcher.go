package redisstore

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxFlights keeps a batch ready for the server while it works on one and the
	// replies to another are handed out. More would only make batches smaller.
	maxFlights = 3
	// maxBatchKeys keeps a call to about a millisecond of the server's time.
	maxBatchKeys = 256
	// leastPatience is the time that a caller must have left to make its own call.
	// Giving that up costs a connection, which no hasty client should be able to cause.
	leastPatience = 100 * time.Millisecond
)

// A batcher sends a request at once if its server has room for another batch,
// and otherwise with all the others that are waiting when it does. Its
// goroutines last only while there is something to send.
type batcher struct {
	servers *servers

	mu    sync.Mutex
	lanes map[*redis.Client]*lane // by shard, or nil for the only server
}

// A lane is the traffic to one server, so that a slow one holds up no other.
type lane struct {
	shard   *redis.Client
	queue   []*request
	senders int
}

// A flight is a batch that has been sent.
type flight struct {
	waiting int  // callers who still want their answer
	over    bool // its sender no longer counts towards the lane's
	cancel  context.CancelFunc
}

// do returns when r has been answered or ctx ends. Sending is left to another
// goroutine, since go-redis cannot interrupt a read, unless the caller is alone.
func (b *batcher) do(ctx context.Context, r *request) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if l := b.takeIdleLane(ctx); l != nil {
		defer b.leave(l)
		return b.servers.runByDeadline(ctx, r)
	}
	shard, err := b.servers.shardOf(ctx, r.keys[0])
	if err != nil {
		return err
	}
	l := b.enqueue(shard, r)
	if !r.wait(ctx) {
		b.abandon(l, r)
		b.servers.doubt(ctx.Err())
		return ctx.Err()
	}
	if b.servers.redirects(r.err) {
		go b.servers.follow(ctx, r)
		if !r.wait(ctx) {
			return ctx.Err()
		}
	}
	return r.err
}

// takeIdleLane makes a lone caller its own sender, if its deadline can be put on
// the socket. That saves waking two threads, but a cancellation goes unnoticed.
func (b *batcher) takeIdleLane(ctx context.Context) *lane {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.lanes) > 0 || b.servers.punctual == nil {
		return nil
	}
	if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) < leastPatience {
		return nil
	}
	l := b.laneTo(nil)
	l.senders++
	return l
}

// leave gives a lone caller's place to a sender, if others have come meanwhile.
func (b *batcher) leave(l *lane) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(l.queue) > 0 {
		go b.send(l, true)
	} else {
		b.retire(l)
	}
}

// laneTo needs the lock held.
func (b *batcher) laneTo(shard *redis.Client) *lane {
	l := b.lanes[shard]
	if l == nil {
		l = &lane{shard: shard}
		b.lanes[shard] = l
	}
	return l
}

// retire needs the lock held. A lane lasts as long as it has a sender.
func (b *batcher) retire(l *lane) {
	if l.senders--; l.senders == 0 {
		delete(b.lanes, l.shard)
	}
}

func (b *batcher) enqueue(shard *redis.Client, r *request) *lane {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.laneTo(shard)
	l.queue = append(l.queue, r)
	if l.senders < maxFlights {
		l.senders++
		go b.send(l, l.senders > 1)
	}
	return l
}

// abandon keeps r from being sent. If it has been, and nobody else waits for
// its flight, a new sender takes over: the old one may be stuck on a dead
// connection for as long as the client's read timeout.
func (b *batcher) abandon(l *lane, r *request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r.abandoned = true
	if f := r.flight; f != nil && !f.over {
		if f.waiting--; f.waiting == 0 {
			f.over = true
			f.cancel()
			go b.send(l, false)
		}
	}
}

// send flies batches until the queue is empty. When the lane is busy it first
// lets the goroutines that are ready run: most are callers who were just
// answered, and would otherwise miss the flight by a moment.
func (b *batcher) send(l *lane, busy bool) {
	// A batch belongs to no one caller, so it has a context of its own.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for last := new(flight); ; {
		if busy {
			runtime.Gosched()
		}
		next := &flight{cancel: cancel}
		batch := b.board(l, last, next)
		if len(batch) == 0 {
			return
		}
		b.servers.run(ctx, b.servers.clientOf(l.shard), batch)
		last, busy = next, len(batch) > 1
	}
}

// board ends a sender's last flight and returns the requests of its next, or
// none if the sender is to stop.
func (b *batcher) board(l *lane, last, next *flight) []*request {
	b.mu.Lock()
	defer b.mu.Unlock()
	if last.over {
		return nil
	}
	last.over = true
	batch, taken := l.queue[:0], 0
	for keys := 0; taken < len(l.queue) && keys < maxBatchKeys; taken++ {
		if r := l.queue[taken]; !r.abandoned {
			r.flight, batch, keys = next, append(batch, r), keys+len(r.keys)
		}
	}
	l.queue, next.waiting = l.queue[taken:], len(batch)
	if len(batch) == 0 {
		b.retire(l)
	}
	return batch
}
