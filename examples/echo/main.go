// Command echo limits an Echo server. Copy limit.go, and use it as routes does.
package main

import (
	"log"
	"net/http"
	"time"

	"github.com/labstack/echo/v5"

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

// Behind a proxy, give each limit httplimit.WithTrustedProxies.
func routes(all, logins *weir.Limiter) http.Handler {
	e := echo.New()
	e.Use(limit(all))

	e.GET("/hello", func(c *echo.Context) error {
		return c.String(http.StatusOK, "hello\n")
	})

	e.POST("/login", func(c *echo.Context) error {
		if c.FormValue("password") != "open sesame" {
			return echo.ErrUnauthorized
		}
		return c.String(http.StatusOK, "welcome\n")
	}, limit(logins, httplimit.WithRefundOn(http.StatusOK)))
	return e
}
