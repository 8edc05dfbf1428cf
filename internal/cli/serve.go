package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/weir/weir/internal/access"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/service"
)

type serveCommand struct {
	APIToken      string `placeholder:"TOKEN" help:"The token that callers must send. Required off loopback."`
	NoForwardAuth bool   `help:"Serve only the JSON API, which can also use rules with body: keys or refund_on."`
	nodeFlags
}

func (c *serveCommand) Run(ctx context.Context, con *console) error {
	if err := cmp.Or(c.limitFlags.check(), inFlag("--api-token", access.CheckToken(c.APIToken))); err != nil {
		return err
	}
	n, err := openNode(ctx, con, &c.nodeFlags, engine.Service, c.engineForDoors)
	if err != nil {
		return err
	}
	defer n.close()
	if c.APIToken == "" && !n.public.IsLoopback() {
		return usageError{fmt.Errorf("anyone who can reach %s could use up any client's quota: set --api-token, or listen on 127.0.0.1", c.Listen)}
	}
	guard := access.NewGuard("--api-token", c.APIToken, n.public.IsLoopback())
	return n.serve(ctx, service.New(n.rules, service.Config{Guard: guard, ForwardAuth: !c.NoForwardAuth, Logger: n.logger}))
}

// engineForDoors refuses rules that forward auth cannot apply, now and at each
// reload, unless that door is shut.
func (c *serveCommand) engineForDoors(o engine.Options) (*engine.Engine, error) {
	jsonOnly, err := c.engine(o)
	if err != nil || c.NoForwardAuth {
		return jsonOnly, err
	}
	o.Door = engine.ForwardAuth
	both, err := c.engine(o)
	if err != nil {
		return nil, fmt.Errorf("%w\nIf only the JSON API is called, add --no-forward-auth", err)
	}
	return both, nil
}
