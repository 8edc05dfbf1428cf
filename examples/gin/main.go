// Command gin limits a gin engine. Copy limit.go, and use it as routes does.
package main

import (
	"log"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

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

// Behind a proxy, give each limit httplimit.WithTrustedProxies. Do not key by
// c.ClientIP(): by default gin believes X-Forwarded-For from anyone.
func routes(all, logins *weir.Limiter) http.Handler {
	r := gin.New()
	r.Use(gin.Recovery(), limit(all))

	r.GET("/hello", func(c *gin.Context) {
		c.String(http.StatusOK, "hello\n")
	})

	r.POST("/login", limit(logins, httplimit.WithRefundOn(http.StatusOK)), func(c *gin.Context) {
		if c.PostForm("password") != "open sesame" {
			c.AbortWithStatus(http.StatusUnauthorized)
			return
		}
		c.String(http.StatusOK, "welcome\n")
	})
	return r
}
