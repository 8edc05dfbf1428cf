package rules_test

import (
	"os"
	"regexp"
	"testing"
)

func TestTheManualsFilesLoad(t *testing.T) {
	t.Setenv("JWT_SECRET", secret)
	manual, err := os.ReadFile("../docs/rules.md")
	must(t, err)
	files := regexp.MustCompile("(?s)```yaml\r?\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(files) == 0 {
		t.Fatal("the manual has no files")
	}
	for _, file := range files {
		newSite(t, string(file[1]))
	}
}
