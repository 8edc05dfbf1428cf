package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/weir/weir/httplimit"
)

const (
	window  = time.Hour
	ample   = 1_000_000_000 // a count that is never reached
	scarce  = 20            // a count that is used up before the timing starts
	clients = 1000
	apiKey  = "X-Api-Key"
)

type workload struct {
	name     string
	count    int
	identify func(r *http.Request, client int)
	byHeader bool                      // keyed by apiKey instead of the address
	options  func() []httplimit.Option // if set, the peers have nothing alike
}

func workloads() []workload {
	return []workload{
		{name: "admitted", count: ample, identify: byIPv4},
		{name: "refused", count: scarce, identify: byIPv4},
		{name: "IPv6", count: ample, identify: func(r *http.Request, client int) {
			r.RemoteAddr = "[" + ipv6(client) + "]:50000"
		}},
		{name: "200-byte header key", count: ample, byHeader: true, identify: func(r *http.Request, client int) {
			r.Header.Set(apiKey, fmt.Sprintf("key_%0196d", client))
		}},
		{
			name: "IPv6 behind two proxies", count: ample,
			identify: func(r *http.Request, client int) {
				r.RemoteAddr = "10.0.0.1:50000"
				r.Header.Set("X-Forwarded-For", ipv6(client)+", 10.0.0.2")
			},
			options: func() []httplimit.Option { return []httplimit.Option{httplimit.WithTrustedProxies("private")} },
		},
		{name: "result in context", count: ample, identify: byIPv4, options: func() []httplimit.Option {
			return []httplimit.Option{httplimit.WithResultInContext()}
		}},
		{name: "refunded", count: ample, identify: byIPv4, options: func() []httplimit.Option {
			return []httplimit.Option{httplimit.WithRefundOn(http.StatusOK)}
		}},
		{name: "three limits", count: ample, identify: byIPv4, options: func() []httplimit.Option {
			return []httplimit.Option{
				httplimit.Also(newLimiter("second", ample, time.Second)),
				httplimit.Also(newLimiter("everyone", ample, time.Minute), httplimit.WithKey(httplimit.Global())),
			}
		}},
	}
}

func byIPv4(r *http.Request, client int) {
	r.RemoteAddr = fmt.Sprintf("198.18.%d.%d:50000", client/250, 1+client%250)
}

func ipv6(client int) string { return fmt.Sprintf("2001:db8:%x:1234:5678:9abc:def0:1", client+1) }

func (w workload) requests() []*http.Request {
	requests := make([]*http.Request, clients)
	for i := range requests {
		r := httptest.NewRequest(http.MethodGet, "/orders", nil)
		r.Header.Set("Accept", "application/json")
		r.Header.Set("Accept-Encoding", "gzip")
		r.Header.Set("User-Agent", "bench")
		w.identify(r, i)
		requests[i] = r
	}
	return requests
}
