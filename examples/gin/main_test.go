package main

import (
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/weir/weir"
	"github.com/weir/weir/examples/internal/exampletest"
	"github.com/weir/weir/httplimit"
)

func init() { gin.SetMode(gin.TestMode) }

func TestRoutes(t *testing.T) { exampletest.Framework(t, routes) }

func TestEveryWayToAnswerHasHeadersAndTheRightRefund(t *testing.T) {
	answerErrors := func(c *gin.Context) {
		if c.Next(); len(c.Errors) > 0 {
			c.Status(http.StatusUnauthorized)
		}
	}
	for name, test := range map[string]struct {
		handler   gin.HandlerFunc
		status    int
		remaining string
	}{
		"nothing":          {func(*gin.Context) {}, 200, "5"},
		"status alone":     {func(c *gin.Context) { c.Status(401) }, 401, "4"},
		"status changed":   {func(c *gin.Context) { c.Status(200); c.String(401, "no") }, 401, "4"},
		"JSON":             {func(c *gin.Context) { c.AbortWithStatusJSON(401, "no") }, 401, "4"},
		"string":           {func(c *gin.Context) { _, _ = c.Writer.WriteString("yes") }, 200, "5"},
		"flush":            {func(c *gin.Context) { c.Writer.Flush() }, 200, "5"},
		"error, for later": {func(c *gin.Context) { _ = c.Error(errors.New("no")) }, 401, "4"},
		"panic":            {func(*gin.Context) { panic("no") }, 500, "4"},
		"deadline": {func(c *gin.Context) {
			if err := http.NewResponseController(c.Writer).SetWriteDeadline(time.Time{}); err != nil {
				c.Status(500)
			}
		}, 200, "5"},
	} {
		t.Run(name, func(t *testing.T) {
			lim := exampletest.Limiter(t, "logins", weir.PerHour(5))
			r := gin.New()
			r.GET("/", gin.RecoveryWithWriter(io.Discard), answerErrors, limit(lim, httplimit.WithRefundOn(200)), test.handler)
			exampletest.Get(t, exampletest.Serve(t, r)).Want(t, test.status, "X-RateLimit-Remaining: "+test.remaining)
		})
	}
}

func TestANotedErrorLeavesTheStatusAlone(t *testing.T) {
	r := gin.New()
	r.GET("/", limit(exampletest.Limiter(t, "hooks", weir.PerHour(5))), func(c *gin.Context) {
		_ = c.Error(errors.New("only for the log"))
		c.Status(http.StatusOK)
	})
	exampletest.Get(t, exampletest.Serve(t, r)).Want(t, 200, "X-RateLimit-Remaining: 4")
}
