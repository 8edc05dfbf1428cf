// Command grpc limits a gRPC server. Copy limit.go, and use it as newServer does.
package main

import (
	"log"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/weir/weir"
)

func main() {
	lim, err := weir.New("calls", weir.PerMinute(100))
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:50051")
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(newServer(lim).Serve(listener))
}

func newServer(lim *weir.Limiter) *grpc.Server {
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(limitCalls(lim)),
		grpc.ChainStreamInterceptor(limitStreams(lim)),
	)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer()) // in place of your service
	return server
}
