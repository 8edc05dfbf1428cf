package bodyfield

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir/internal/urlpath"
)

// form also splits at semicolons, as older parsers do.
func (s *search) form(text string) error {
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '&' || r == ';' }) {
		rawName, rawValue, _ := strings.Cut(pair, "=")
		isField, isPlain := s.isNamed(urlpath.Unescape(strings.ReplaceAll(rawName, "+", " ")))
		if !isField {
			continue
		}
		value, err := url.QueryUnescape(rawValue)
		if err != nil || !isPlain {
			return s.notText()
		}
		if err := s.found(value); err != nil {
			return err
		}
	}
	return nil
}

// phpSpelling is what PHP does to the names in a form.
var phpSpelling = strings.NewReplacer(" ", "_", ".", "_", "[", "_")

// isNamed reports whether some framework would read a form's name as the field,
// and whether as text: "email[]" and "email[a]" make it a list or a map.
func (s *search) isNamed(name string) (isField, isPlain bool) {
	name, _, _ = strings.Cut(name, "\x00")
	if name = strings.TrimSpace(name); len(name) < len(s.name) {
		return false, false
	}
	if strings.EqualFold(name, s.name) || strings.Contains(s.name, "_") && strings.EqualFold(phpSpelling.Replace(name), s.name) {
		return true, true
	}
	rest := name
	for wanted := range strings.SplitSeq(s.name, ".") {
		rest = strings.TrimLeft(rest, "[]")
		end := strings.IndexAny(rest, "[]")
		if end < 0 {
			end = len(rest)
		}
		if !strings.EqualFold(rest[:end], wanted) {
			return false, false
		}
		rest = rest[end:]
	}
	return true, strings.EqualFold(name, bracketed(s.name))
}

// bracketed spells "user.email" as a form does.
func bracketed(name string) string {
	outer, inner, isNested := strings.Cut(name, ".")
	if !isNested {
		return name
	}
	return outer + "[" + strings.ReplaceAll(inner, ".", "][") + "]"
}

const maxParts = 1000

var errMultipart = malformed("the multipart body cannot be read")

func (s *search) multipart(body []byte, boundary string) error {
	if boundary == "" || strings.ContainsAny(boundary, `,;"\`) {
		return errMultipart
	}
	reader := multipart.NewReader(bytes.NewReader(body), boundary)
	for parts := 0; parts <= maxParts; parts++ {
		part, err := reader.NextRawPart()
		isComplete := err == io.EOF // a wrapped EOF means that the body is cut short
		switch {
		// A boundary that this parser passed over may begin a part for another.
		case isComplete && bytes.Count(body, []byte("--"+boundary)) == parts+1:
			return nil
		case err != nil:
			return errMultipart
		}
		if err := s.part(part); err != nil {
			return err
		}
	}
	return malformed("the multipart body has more than 1000 parts")
}

func (s *search) part(part *multipart.Part) error {
	lines := part.Header["Content-Disposition"]
	if len(lines) != 1 || s.isNamedElsewhere(part) {
		return errMultipart
	}
	_, parameters, err := mime.ParseMediaType(lines[0])
	name, hasName := parameters["name"]
	// Parsers differ on name*=, and on a name= inside another parameter's quotes.
	others := strings.ReplaceAll(strings.ToLower(lines[0]), "filename", "")
	if err != nil || !hasName || strings.Contains(others, "name*") || strings.Count(others, "name=") > 1 {
		return errMultipart
	}
	isField, isPlain := s.isNamed(strings.Trim(strings.ReplaceAll(urlpath.Unescape(name), `\`, ""), "'"))
	if !isField {
		return nil
	}
	value, err := io.ReadAll(part)
	if err != nil {
		return errMultipart
	}
	if _, isFile := parameters["filename"]; isFile || !isPlain {
		return s.notText()
	}
	switch strings.ToLower(strings.Join(part.Header["Content-Transfer-Encoding"], ",")) {
	case "", "7bit", "8bit", "binary":
	default:
		return unsupported("an encoded part is not accepted here: send it without Content-Transfer-Encoding")
	}
	_, parameters, err = contentType(part.Header["Content-Type"])
	if err != nil {
		return err
	}
	if err := checkCharset(parameters["charset"], string(value)); err != nil {
		return err
	}
	return s.found(string(value))
}

// isNamedElsewhere reports whether Rack might take a part's name from another
// header. It searches them as one text, and falls back on Content-ID.
func (s *search) isNamedElsewhere(part *multipart.Part) bool {
	mentions := 0
	for name, lines := range part.Header {
		mentions += strings.Count(strings.ToLower(name+":"+strings.Join(lines, "\n")), "content-disposition:")
	}
	return mentions > 1 || slices.ContainsFunc(part.Header["Content-Id"], func(id string) bool {
		isField, _ := s.isNamed(id)
		return isField
	})
}
