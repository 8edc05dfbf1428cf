// Command weir puts rate limits in front of an API in any language. Run
// "weir --help" for its commands.
package main

import (
	"context"
	"os"
	_ "time/tzdata" // calendar quotas name time zones, and small images have none

	"github.com/weir/weir/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
