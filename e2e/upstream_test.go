package e2e

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

func TestHTTPSUpstream(t *testing.T) {
	weirBinary(t) // the build must not see SSL_CERT_FILE
	for _, protocol := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(protocol, func(t *testing.T) {
			app := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				fmt.Fprintln(w, r.Proto, r.Host, r.RequestURI, string(body))
			}))
			app.EnableHTTP2, app.Config.ErrorLog = protocol == "HTTP/2.0", log.New(io.Discard, "", 0)
			app.StartTLS()
			t.Cleanup(app.Close)

			wary := startWeir(t, "proxy", "--upstream", app.URL, "--limit", "1/h")
			get(t, wary.url).is(t, 502, "cannot be reached").has(t, "X-RateLimit-Remaining", "1")
			wary.awaitLog("certificate", 1)
			if runtime.GOOS == "darwin" {
				return // macOS has its own roots, and ignores the variable
			}

			t.Setenv("SSL_CERT_FILE", saveFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: app.Certificate().Raw}))))
			gateway := startWeir(t, "proxy", "--upstream", app.URL, "--limit", "2/h")
			host := strings.TrimPrefix(gateway.url, "http://")
			get(t, gateway.url+"//a/../%62?x;y").is(t, 200, protocol+" "+host+" //a/../%62?x;y")
			send(t, http.MethodPost, gateway.url, "hello").is(t, 200, "hello")
			get(t, gateway.url).is(t, 429)
		})
	}
}

func TestGRPC(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	app, checks := grpc.NewServer(), health.NewServer()
	healthpb.RegisterHealthServer(app, checks)
	go func() { _ = app.Serve(listener) }()
	t.Cleanup(app.Stop)
	through := func(scheme string) healthpb.HealthClient {
		gateway := startWeir(t, "proxy", "--upstream", scheme+listener.Addr().String(), "--limit", "3/h")
		conn, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(gateway.url, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()))
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		return healthpb.NewHealthClient(conn)
	}
	right, wrong := through("h2c://"), through("http://")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	expect := func(c healthpb.HealthClient, service string, code codes.Code, text string) {
		t.Helper()
		if _, err := c.Check(ctx, &healthpb.HealthCheckRequest{Service: service}); status.Code(err) != code || !strings.Contains(fmt.Sprint(err), text) {
			t.Errorf("got %v, want %v with %q", err, code, text)
		}
	}
	expect(right, "", codes.OK, "")
	expect(right, "missing", codes.NotFound, "unknown service") // an answer of trailers alone

	stream, err := right.Watch(ctx, new(healthpb.HealthCheckRequest))
	must(t, err)
	for _, want := range []string{"SERVING", "NOT_SERVING"} {
		if got, err := stream.Recv(); got.GetStatus().String() != want {
			t.Fatalf("the stream gave %v, %v; want %s", got, err, want)
		}
		checks.Shutdown()
	}
	expect(right, "", codes.Unavailable, "Rate limit exceeded")
	expect(wrong, "", codes.Unavailable, "h2c://")
}
