// Command nethttp limits a net/http server: every request by client address,
// and failed logins more tightly.
package main

import (
	"fmt"
	"log"
	"net/http"
	"time"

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

// Behind a proxy, give each Middleware httplimit.WithTrustedProxies.
func routes(all, logins *weir.Limiter) http.Handler {
	limitFailures := httplimit.Middleware(logins, httplimit.WithRefundOn(http.StatusOK))

	mux := http.NewServeMux()
	mux.HandleFunc("GET /hello", hello)
	mux.Handle("POST /login", limitFailures(http.HandlerFunc(login)))
	return httplimit.Middleware(all)(mux)
}

func hello(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintln(w, "hello")
}

func login(w http.ResponseWriter, r *http.Request) {
	if r.PostFormValue("password") != "open sesame" {
		http.Error(w, "wrong password", http.StatusUnauthorized)
		return
	}
	fmt.Fprintln(w, "welcome")
}
