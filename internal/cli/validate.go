package cli

import (
	"fmt"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/plain"
	"github.com/weir/weir/internal/rulefile"
)

type validateCommand struct {
	File string `arg:"" help:"The rules file."`
	For  string `enum:"proxy,serve,json" default:"proxy" help:"Where it will be used: proxy, serve, or json for \"serve --no-forward-auth\"."`
}

var doors = map[string]engine.Door{"proxy": engine.Proxy, "serve": engine.ForwardAuth, "json": engine.Service}

func (c *validateCommand) Run(con *console) error {
	file, err := rulefile.Load(c.File)
	if err == nil {
		_, err = engine.New(file, engine.Options{Door: doors[c.For]})
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(con.out, "%s is valid: %s.\n", c.File, plain.Count(int64(len(file.Rules)), "rule"))
	return err
}
