package main

import (
	"testing"

	"github.com/weir/weir/examples/internal/exampletest"
)

func TestRoutes(t *testing.T) { exampletest.Framework(t, routes) }
