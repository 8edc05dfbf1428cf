package bodyfield

import (
	"bytes"
	"encoding/json"
)

// json walks the members of an object itself, since decoding into a map would
// hide a member that is there twice.
func (s *search) json(body []byte) error {
	if !json.Valid(body) {
		return malformed("the body is not valid JSON")
	}
	rest, isObject := bytes.CutPrefix(bytes.TrimSpace(body), []byte("{"))
	wanted := []byte(s.name)
	for isObject && len(rest) > 0 {
		var name, value []byte
		name, rest = cutToken(rest)
		value, rest = cutToken(rest)
		// Go's decoder, for one, matches names without regard to case.
		if len(name) == 0 || !bytes.EqualFold(unquote(name), wanted) {
			continue
		}
		text, ok := textOf(value)
		if !ok {
			return s.notText()
		}
		if err := s.found(text); err != nil {
			return err
		}
	}
	return nil
}

// cutToken cuts a name or value, and the mark after it, from within a valid object.
func cutToken(rest []byte) (token, after []byte) {
	depth := 0
	for i := 0; i < len(rest); i++ {
		switch c := rest[i]; {
		case c == '"':
			for i++; rest[i] != '"'; i++ {
				if rest[i] == '\\' {
					i++
				}
			}
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == ':' || c == ',' || c == '}'):
			return bytes.TrimSpace(rest[:i]), rest[i+1:]
		case c == '}' || c == ']':
			depth--
		}
	}
	return nil, nil
}

// maxDigits is as many as every parser keeps of a number.
const maxDigits = 15

// textOf accepts the values that have one spelling: strings, null and whole numbers.
func textOf(value []byte) (text string, ok bool) {
	switch {
	case value[0] == '"':
		return string(unquote(value)), true
	case string(value) == "null":
		return "", true
	}
	return string(value), len(value) <= maxDigits && len(bytes.Trim(value, "0123456789")) == 0
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // it is part of valid JSON
	return []byte(text)
}
