package httplimit_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/httplimit"
)

func ExampleMiddleware() {
	lim, err := weir.New("api", weir.PerMinute(2))
	if err != nil {
		log.Fatal(err)
	}
	handler := httplimit.Middleware(lim)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "hello")
	}))

	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Print(w.Code, " ", w.Header().Get("X-RateLimit-Remaining"), " ", w.Body)
	}
	// Output:
	// 200 1 hello
	// 200 0 hello
	// 429 0 {"error":"Too Many Requests","message":"Rate limit exceeded. Please try again shortly."}
}

func ExampleFromContext() {
	lim, _ := weir.New("api", weir.PerMinute(100))
	limit := httplimit.Middleware(lim, httplimit.WithTrustedProxies("private"), httplimit.WithResultInContext())
	handler := limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		result, _ := httplimit.FromContext(r.Context())
		fmt.Println(result.Key, "has", result.Remaining, "left")
	}))

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = "10.0.0.1:50000"
	r.Header.Set("X-Forwarded-For", "203.0.113.7")
	handler.ServeHTTP(httptest.NewRecorder(), r)
	// Output: 203.0.113.7 has 99 left
}

// A login is limited per address, and its failures per account.
func ExampleAlso() {
	perAddress, _ := weir.New("login", weir.PerMinute(20))
	perAccount, _ := weir.New("login-account", weir.PerMinute(2))
	account := httplimit.KeyFunc(func(r *http.Request) (string, error) {
		return strings.ToLower(strings.TrimSpace(r.FormValue("email"))), nil
	})
	limit := httplimit.Middleware(perAddress,
		httplimit.Also(perAccount, httplimit.WithKey(account), httplimit.WithRefundOn(http.StatusNoContent)))
	handler := limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("password") != "sesame" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	}))

	for _, password := range []string{"sesame", "sesame", "guess", "guess", "guess"} {
		w := httptest.NewRecorder()
		r := httptest.NewRequest(http.MethodPost, "/login", strings.NewReader("email=ann@example.com&password="+password))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		handler.ServeHTTP(w, r)
		fmt.Print(w.Code, " ")
	}
	// Output: 204 204 401 401 429
}

// Each API key is held to the count of its plan.
func ExampleWithCount() {
	plans := map[string]int64{"free-key": 60, "pro-key": 6000}
	lim, _ := weir.New("api", weir.PerMinute(60))
	handler := httplimit.Middleware(lim,
		httplimit.WithKey(httplimit.Header("X-API-Key")),
		httplimit.WithCount(func(r *http.Request) (int64, error) {
			count, known := plans[r.Header.Get("X-API-Key")]
			if !known {
				return 0, &httplimit.Error{Status: http.StatusUnauthorized, Message: "Unknown API key."}
			}
			return count, nil
		}),
	)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for _, key := range []string{"free-key", "pro-key", "made-up"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("X-API-Key", key)
		handler.ServeHTTP(w, r)
		fmt.Println(w.Code, w.Header().Values("RateLimit-Policy"))
	}
	// Output:
	// 200 ["api";q=60;w=60]
	// 200 ["api";q=6000;w=60]
	// 401 []
}

func ExampleTransport() {
	theirs, _ := weir.New("api", weir.PerSecond(5))
	api := httptest.NewServer(httplimit.Middleware(theirs)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	defer api.Close()

	ours, _ := weir.New("their-api", weir.PerSecond(5))
	client := &http.Client{Transport: &httplimit.Transport{Limiter: ours}}
	for range 7 {
		resp, err := client.Get(api.URL)
		if err != nil {
			fmt.Println(err)
			return
		}
		resp.Body.Close()
		fmt.Print(resp.StatusCode, " ")
	}
	// Output: 200 200 200 200 200 200 200
}
