package main

import (
	"github.com/labstack/echo/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/httplimit"
)

// limit is httplimit.Middleware for Echo. Echo answers a handler's error after
// all middleware has returned, which is too late for a refund by status, so limit
// answers it first. Echo's error handler leaves an answered request alone.
func limit(lim *weir.Limiter, options ...httplimit.Option) echo.MiddlewareFunc {
	middleware := echo.WrapMiddleware(httplimit.Middleware(lim, options...))
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return middleware(func(c *echo.Context) error {
			err := next(c)
			if err != nil {
				c.Echo().HTTPErrorHandler(c, err)
			}
			return err
		})
	}
}
