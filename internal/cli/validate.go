package cli

import (
	"fmt"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/plain"
	"github.com/weir/weir/internal/rulefile"
)

type validateCommand struct {
	File string `arg:"" help:"The rules file."`
	doorFlag
}

func (c *validateCommand) Run(con *console) error {
	file, err := rulefile.Load(c.File)
	if err == nil {
		_, err = engine.New(file, engine.Options{Door: c.door()})
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(con.out, "%s is valid: %s.\n", c.File, plain.Count(int64(len(file.Rules)), "rule"))
	return err
}
