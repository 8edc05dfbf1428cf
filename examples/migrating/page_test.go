// Package migrating runs the snippets in docs/migrating.md beside the limiters that they replace.
package migrating

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// snippet returns the page's one block of code in language that contains text.
func snippet(t *testing.T, language, text string) string {
	t.Helper()
	for _, code := range snippets(t, language) {
		if strings.Contains(code, text) {
			return code
		}
	}
	t.Fatalf("the page has no %s block with %q", language, text)
	return ""
}

func snippets(t *testing.T, language string) (blocks []string) {
	pattern := regexp.MustCompile("(?s)```" + language + "\n(.*?)```")
	for _, match := range pattern.FindAllStringSubmatch(read(t, "../../docs/migrating.md"), -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("the page has no %s blocks", language)
	}
	return blocks
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEachGoSnippetIsRunHere(t *testing.T) {
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	source := squeeze(read(t, "library_test.go"))
	for _, code := range snippets(t, "go") {
		if !strings.Contains(source, squeeze(code)) {
			t.Errorf("library_test.go lacks:\n%s", code)
		}
	}
}
