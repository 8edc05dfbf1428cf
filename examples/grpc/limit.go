package main

import (
	"context"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weir/weir"
	"github.com/weir/weir/httplimit"
)

// limitCalls charges for each unary call.
func limitCalls(lim *weir.Limiter) grpc.UnaryServerInterceptor {
	//nolint:forbidigo // gRPC sets the signature
	return func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if err := admit(ctx, lim); err != nil {
			return nil, err
		}
		return handler(ctx, request)
	}
}

// limitStreams charges for opening a stream. To charge for its messages too,
// call admit after each Recv.
func limitStreams(lim *weir.Limiter) grpc.StreamServerInterceptor {
	//nolint:forbidigo // gRPC sets the signature
	return func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		if err := admit(stream.Context(), lim); err != nil {
			return err
		}
		return handler(service, stream)
	}
}

// admit returns nil when the caller may go on, and otherwise a gRPC status.
func admit(ctx context.Context, lim *weir.Limiter) error {
	d, err := lim.Allow(ctx, caller(ctx))
	switch {
	case err != nil: // its text is for your log, not for the caller
		return status.Error(codes.Unavailable, "the rate limit could not be checked")
	case !d.Allowed:
		return refusal(d)
	case d.Delay == 0:
		return nil
	}
	select { // a leaky bucket has given the call a later turn
	case <-time.After(d.Delay):
		return nil
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}

// caller is the peer's IPv4 address or IPv6 network, without the port, which each
// connection changes. Behind a proxy, return the authenticated caller instead.
func caller(ctx context.Context) string {
	p, _ := peer.FromContext(ctx)
	return httplimit.AddressKey(p.Addr.String())
}

func refusal(d weir.Decision) error {
	refused := status.New(codes.ResourceExhausted, "rate limit exceeded")
	advised, err := refused.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(d.RetryAfter)})
	if err != nil || d.Never { // no wait would help
		return refused.Err()
	}
	return advised.Err()
}
