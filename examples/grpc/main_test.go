package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/examples/internal/exampletest"
)

// serve starts a server. Each call of what it returns uses a new connection, and so a new port.
func serve(t *testing.T, limit weir.Limit, options ...weir.Option) (call, stream func() error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := newServer(exampletest.Limiter(t, "calls", limit, options...))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	dial := func() grpc_health_v1.HealthClient {
		conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return grpc_health_v1.NewHealthClient(conn)
	}
	call = func() error {
		_, err := dial().Check(t.Context(), nil)
		return err
	}
	stream = func() error {
		watch, err := dial().Watch(t.Context(), nil)
		if err == nil {
			_, err = watch.Recv()
		}
		return err
	}
	return call, stream
}

const noAdvice = time.Duration(-1)

func want(t *testing.T, err error, code codes.Code, retry time.Duration) {
	t.Helper()
	advised := noAdvice
	for _, detail := range status.Convert(err).Details() {
		advised = detail.(*errdetails.RetryInfo).GetRetryDelay().AsDuration()
	}
	if status.Code(err) != code || advised != retry {
		t.Fatalf("got %v with a retry after %v, want %v and %v", err, advised, code, retry)
	}
}

func TestCallsAndStreamsShareTheLimitAcrossConnections(t *testing.T) {
	call, stream := serve(t, weir.PerMinute(2), weir.WithClock(func() time.Time { return time.Unix(1e9, 0) }))
	want(t, call(), codes.OK, noAdvice)
	want(t, stream(), codes.OK, noAdvice)
	want(t, call(), codes.ResourceExhausted, time.Minute)
	want(t, stream(), codes.ResourceExhausted, time.Minute)
}

func TestNoRetryIsAdvisedWhenNoneCanSucceed(t *testing.T) {
	call, _ := serve(t, weir.PerMinute(0))
	want(t, call(), codes.ResourceExhausted, noAdvice)
}

type brokenStore struct{}

func (brokenStore) Apply(context.Context, *weir.Op) error { return errors.New("a private detail") }

func TestAFailingStoreIsNotTheCallersFault(t *testing.T) {
	call, _ := serve(t, weir.PerMinute(2),
		weir.WithStore(brokenStore{}), weir.WithFailurePolicy(weir.FailDeny), weir.WithLogger(slog.New(slog.DiscardHandler)))
	err := call()
	want(t, err, codes.Unavailable, noAdvice)
	if strings.Contains(err.Error(), "private") {
		t.Errorf("the caller was told %q", err)
	}
}

func from(ctx context.Context, ip string) context.Context {
	return peer.NewContext(ctx, &peer.Peer{Addr: &net.TCPAddr{IP: net.ParseIP(ip), Port: 1001}})
}

func TestAnIPv6NetworkIsOneCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := exampletest.Limiter(t, "calls", weir.PerMinute(1))
		want(t, admit(from(t.Context(), "2001:db8::1"), lim), codes.OK, noAdvice)
		want(t, admit(from(t.Context(), "2001:db8:0:ff::2"), lim), codes.ResourceExhausted, time.Minute)
		want(t, admit(from(t.Context(), "2001:db8:1::1"), lim), codes.OK, noAdvice)
	})
}

func TestALeakyBucketPacesCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := exampletest.Limiter(t, "calls", weir.Limit{Count: 1, Window: time.Second, Algorithm: weir.LeakyBucket, Burst: 5})
		ctx, cancel := context.WithTimeout(from(t.Context(), "203.0.113.7"), 2500*time.Millisecond)
		defer cancel()
		start := time.Now()
		for range 3 {
			want(t, admit(ctx, lim), codes.OK, noAdvice)
		}
		if took := time.Since(start); took != 2*time.Second {
			t.Errorf("three calls took %v, want 2s", took)
		}
		want(t, admit(ctx, lim), codes.DeadlineExceeded, noAdvice)
	})
}
