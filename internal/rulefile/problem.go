package rulefile

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A Problem is one fault in a file: its cause, and a likely fix.
type Problem struct {
	File    string
	Line    int // 0 if it is not on any one line
	Message string
}

func (p Problem) String() string {
	switch {
	case p.File == "" && p.Line == 0:
		return p.Message
	case p.File == "":
		return fmt.Sprintf("line %d: %s", p.Line, p.Message)
	case p.Line == 0:
		return p.File + ": " + p.Message
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
}

// Problems is the error of a bad file.
type Problems []Problem //nolint:errname // named for what it holds, like scanner.ErrorList

// Error returns one problem on each line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Problem returns a problem of the file, for faults that show only when it is put to use.
func (f *File) Problem(line int, message string) Problem { return Problem{f.Name, line, message} }

// quote shows a value from the file, on one line and at a readable length.
func quote(text string) string {
	const most = 80
	if len(text) > most {
		return fmt.Sprintf("%.*q…", most, text)
	}
	return strconv.Quote(text)
}

var syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// slips are the usual causes of a syntax error, and their fixes.
var slips = []struct {
	pattern *regexp.Regexp
	fix     string
}{
	{regexp.MustCompile(`^[ -]*\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`^[^#"']*\x{a0}`), "this line has a no-break space: type a plain one"},
	{regexp.MustCompile("^```"), "remove the ``` lines around the rules"},
	{regexp.MustCompile(`^[^#]*[{\[][^"'#]*/\{`), `inside { } or [ ], quote a path that has a parameter, like "/users/{id}"`},
	{regexp.MustCompile(`^[^#"']*[\s\[,]\*(?:[./,\]}\s]|$)`), `quote a value that begins with *, like "*.example.com"`},
	{regexp.MustCompile(`^[^#]*key: +\w+: `), "write the key without a space, like header:X-API-Key"},
}

// explainSyntax finds the line of a YAML error and adds a likely fix. The
// library names the line where the enclosing block began, or the one after the
// slip, so the slip is looked for from the line before.
func explainSyntax(err error, data []byte) (line int, message string) {
	line, message = 1, err.Error()
	if parts := syntaxError.FindStringSubmatch(message); parts != nil {
		if n, err := strconv.Atoi(parts[1]); err == nil {
			line = n
		}
		message = parts[2]
	}
	if strings.Contains(message, "UTF-") || strings.Contains(message, "control characters") {
		return firstBadLine(data), "this is not UTF-8 text (" + message + "): save the file as UTF-8"
	}
	message = fmt.Sprintf("this is not valid YAML (%.120s): ", message)
	n := 0
	for text := range bytes.Lines(data) {
		if n++; n < line-1 {
			continue
		}
		for _, slip := range slips {
			if slip.pattern.Match(text) {
				return n, message + slip.fix
			}
		}
	}
	return line, message + "check the indentation, brackets and quotes from this line on"
}

func firstBadLine(data []byte) int {
	at := bytes.IndexFunc(data, func(r rune) bool { return r == '\ufffd' || r < ' ' && !strings.ContainsRune("\t\r\n", r) })
	return 1 + bytes.Count(data[:max(at, 0)], []byte("\n"))
}

// suggest names the choice nearest to a mistyped word, or else all of them.
func suggest(word string, choices []string) string {
	word = strings.ToLower(word)
	best, least := "", min(len(word)/3+1, 3)+1
	for _, choice := range choices {
		if len(word) > 2*len(choice)+4 {
			continue
		}
		if d := editDistance(word, strings.ToLower(choice)); d < least {
			best, least = choice, d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of " + strings.Join(choices, ", ")
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
