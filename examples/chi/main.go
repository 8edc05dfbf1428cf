// Command chi limits a chi router, which takes Weir's middleware as it is.
package main

import (
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/httplimit"
)

func main() {
	all, err := weir.New("all", weir.PerMinute(100))
	if err != nil {
		log.Fatal(err)
	}
	logins, err := weir.New("logins", weir.Limit{Count: 5, Window: 15 * time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", routes(all, logins)))
}

// Behind a proxy, give each Middleware httplimit.WithTrustedProxies. Do not use
// chi's middleware.RealIP: it lets a client choose its own address.
func routes(all, logins *weir.Limiter) http.Handler {
	r := chi.NewRouter()
	r.Use(httplimit.Middleware(all))

	r.Get("/hello", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "hello")
	})

	limitFailures := httplimit.Middleware(logins, httplimit.WithRefundOn(http.StatusOK))
	r.With(limitFailures).Post("/login", func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("password") == "open sesame" {
			w.WriteHeader(http.StatusOK)
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	return r
}
