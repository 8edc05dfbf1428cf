// Package deploy checks the files that run Weir against the command itself.
package deploy

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/weir/weir/internal/cli"
)

// A variable that has been renamed is ignored in silence, so look for each in the help.
func TestEverySettingExists(t *testing.T) {
	var help strings.Builder
	cli.Run(t.Context(), []string{"proxy", "--help"}, nil, &help, &help)

	settings := regexp.MustCompile(`WEIR_[A-Z_]+|--(?:admin|config|drain|limit|upstream)[a-z-]*`)
	for _, file := range []string{"weir.service", "../Dockerfile", "../docs/installing.md"} {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		found := settings.FindAllString(string(text), -1)
		if len(found) == 0 {
			t.Errorf("%s names no setting", file)
		}
		for _, setting := range found {
			if !regexp.MustCompile(setting + `[=)\s]`).MatchString(help.String()) {
				t.Errorf("%s names %s, which weir proxy does not have", file, setting)
			}
		}
	}
}
