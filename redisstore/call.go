package redisstore

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// An operand is an argument of a command, or what a pool holds.
type operand = any //nolint:forbidigo // the signatures of go-redis and sync.Pool

// A call is one run of the script, for requests on one slot.
type call struct {
	*redis.StringCmd
	requests []*request
}

// NoRetry keeps go-redis from sending the call again when its reply is lost,
// which would charge every request in it twice.
func (call) NoRetry() bool { return true }

// newCall names the script by its hash, unless withSource is set.
func newCall(ctx context.Context, requests []*request, withSource bool) call {
	var keys, size int
	var longLog bool
	for _, r := range requests {
		keys, size, longLog = keys+len(r.keys), size+len(r.checks), longLog || r.longLog
	}
	args := append(make([]operand, 0, keys+5), "evalsha", script().hash, keys)
	if withSource {
		args[0], args[1] = "eval", script().source
	}
	checks := make([]byte, 0, size)
	for _, r := range requests {
		for _, key := range r.keys {
			args = append(args, key)
		}
		checks = append(checks, r.checks...)
	}
	args = append(args, checks)
	if keys > 2 && !longLog {
		args = append(args, "read all")
	}
	c := call{redis.NewStringCmd(ctx, args...), requests}
	c.SetFirstKeyPos(3)
	return c
}

// answer hands each request its part of the reply, or the error.
func (c call) answer() {
	reply, err := c.Result()
	size := 0
	for _, r := range c.requests {
		size += r.replySize
	}
	if err == nil && len(reply) != size {
		err = fmt.Errorf("the script answered with %d bytes, not %d", len(reply), size)
	}
	for _, r := range c.requests {
		if r.err = err; err == nil {
			r.reply, reply = reply[:r.replySize], reply[r.replySize:]
		}
		r.done <- struct{}{}
	}
}
