package main

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/weir/weir"
	"github.com/weir/weir/httplimit"
)

// limit is httplimit.Middleware for gin.
func limit(lim *weir.Limiter, options ...httplimit.Option) gin.HandlerFunc {
	middleware := httplimit.Middleware(lim, options...)
	return func(c *gin.Context) {
		outer, admitted := c.Writer, false
		defer func() { c.Writer = outer }()
		middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c.Request, c.Writer, admitted = r, &writer{outer, w}, true
			c.Next()
			if len(c.Errors) > 0 && !outer.Written() && outer.Status() == http.StatusOK {
				return // it stays charged, whatever is answered later
			}
			w.WriteHeader(outer.Status())
		})).ServeHTTP(outer, c.Request)
		if !admitted {
			c.Abort() // or gin would run the handler all the same
		}
	}
}

// A writer tells the middleware the status just before gin sends it, which is
// when the middleware adds its headers and makes refunds.
type writer struct {
	gin.ResponseWriter
	limited http.ResponseWriter
}

func (w *writer) WriteHeaderNow() {
	w.limited.WriteHeader(w.Status())
	w.ResponseWriter.WriteHeaderNow()
}

func (w *writer) Write(b []byte) (int, error) {
	w.WriteHeaderNow()
	return w.ResponseWriter.Write(b)
}

func (w *writer) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func (w *writer) Flush() {
	w.WriteHeaderNow()
	w.ResponseWriter.Flush()
}

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
