package rules_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/weir/weir/rules"
)

func Example() {
	set, err := rules.Load("testdata/weir.yaml")
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go set.Watch(ctx)

	handler := set.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	}))

	// The file allows each account five wrong passwords a minute.
	for range 6 {
		r := httptest.NewRequest(http.MethodPost, "/login", strings.NewReader(`{"email":"ann@example.com"}`))
		r.RemoteAddr = "203.0.113.7:50000"
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		fmt.Print(w.Code, " ", w.Header().Get("Weir-Rule"))
	}
	// Output: 401 401 401 401 401 429 login-account
}

func ExampleParse() {
	_, err := rules.Parse([]byte(`
rules:
  - name: login
    limit: 10/min
    bann: 15m
`))
	fmt.Println(err)
	// Output: line 5: unknown setting "bann" in a rule: did you mean "ban"?
}

func ExampleSet_Reset() {
	set, err := rules.Parse([]byte(`
rules:
  - {name: everyone, limit: 600/min}
  - {name: api, key: "header:X-API-Key", limit: 1/h}
`), rules.WithObserver(func(e rules.Event) {
		if e.Rule == "api" {
			fmt.Println(e.Outcome)
		}
	}))
	if err != nil {
		log.Fatal(err)
	}
	call := func() {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("X-API-Key", "sk_live_123")
		set.Middleware(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), r)
	}
	call()
	call()
	for _, id := range set.KeyIDs("sk_live_123") {
		if err := set.Reset(context.Background(), id); err != nil {
			log.Fatal(err)
		}
	}
	call()
	// Output:
	// allowed
	// refused
	// allowed
}
