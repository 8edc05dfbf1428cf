package rulefile

import (
	"fmt"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/urlpath"
)

// checkRules finds the faults that no single setting shows.
func (p *parser) checkRules() {
	var bounds []*Match // of the rules that hold whatever key a client invents
	charges := map[string]int{}
	for _, r := range p.file.Rules {
		if !r.DryRun && !r.isUnbounded() {
			bounds = append(bounds, &r.Match)
		}
		if r.Needs().Token && p.file.JWT == nil {
			p.failAt(r.Line, fmt.Sprintf("rule %q reads a token, but nothing says how to verify one: "+
				"add a top-level section like jwt: {secret_env: JWT_SECRET}", r.Name))
		}
		match := r.Match.String()
		if charges[match] += len(r.Limits); charges[match] > weir.MaxCharges {
			p.failAt(r.Line, fmt.Sprintf("more than %d limits apply to %.80s: narrow the rules with match", weir.MaxCharges, match))
			return
		}
	}
	for _, r := range p.file.Rules {
		if len(p.problems) > maxProblems {
			return
		}
		if r.DryRun || !r.isUnbounded() {
			continue
		}
		if gap, ok := uncovered(r.Match, bounds); ok {
			p.failAt(r.Line, fmt.Sprintf("rule %q is keyed by %v, which a client can invent anew for each request, and no other rule bounds %.200v: "+
				"add a rule keyed by address, like {name: everyone, limit: 600/min}, "+
				"or set trust_key: true if the key is checked before it gets here", r.Name, r.Key, gap))
		}
	}
}

// isUnbounded reports whether inventing keys escapes the rule. A limit of 0
// holds for an invented key too.
func (r *Rule) isUnbounded() bool {
	return r.Key.canBeInvented() && !r.TrustKey && !slices.ContainsFunc(r.Limits, func(l weir.Limit) bool { return l.Count == 0 })
}

// uncovered returns a part of m that no bound covers. Several bounds may share
// the work, by path or by method.
func uncovered(m Match, bounds []*Match) (gap Match, ok bool) {
	if slices.ContainsFunc(bounds, func(b *Match) bool { return b.covers(&m) }) {
		return Match{}, false
	}
	var parts []Match
	for i := 0; len(m.Paths) > 1 && i < len(m.Paths); i++ {
		parts = append(parts, m)
		parts[i].Paths = m.Paths[i : i+1]
	}
	for i := 0; len(m.Paths) <= 1 && len(m.Methods) > 1 && i < len(m.Methods); i++ {
		parts = append(parts, m)
		parts[i].Methods = m.Methods[i : i+1]
	}
	for _, part := range parts {
		if gap, ok := uncovered(part, bounds); ok {
			return gap, true
		}
	}
	return m, len(parts) == 0
}

var everyPath, _ = urlpath.ParsePattern("/*")

// covers reports whether m surely matches every request that other does.
func (m *Match) covers(other *Match) bool {
	return m.coversPaths(other) &&
		narrows(m.Hosts, other.Hosts, m.HasHost) &&
		narrows(m.Methods, other.Methods, m.HasMethod) &&
		narrows(m.IPs, other.IPs, func(text string) bool { return slices.Contains(m.IPs, text) }) &&
		!slices.ContainsFunc(m.Headers, func(h HeaderMatch) bool {
			return !slices.ContainsFunc(other.Headers, func(o HeaderMatch) bool {
				return o.Name == h.Name && narrows(h.Values, o.Values, h.HasValue)
			})
		})
}

func (m *Match) coversPaths(other *Match) bool {
	if len(m.Paths) == 0 {
		return true
	}
	if len(other.Paths) == 0 {
		return m.coversPath(&everyPath)
	}
	for i := range other.Paths {
		if !m.coversPath(&other.Paths[i]) {
			return false
		}
	}
	return true
}

func (m *Match) coversPath(path *urlpath.Pattern) bool {
	for i := range m.Paths {
		if m.Paths[i].Covers(path) {
			return true
		}
	}
	return false
}

// narrows reports whether a condition takes in no more than a wider one. An
// empty condition takes in everything.
func narrows(wide, narrow []string, wideHas func(string) bool) bool {
	return len(wide) == 0 || len(narrow) > 0 && !slices.ContainsFunc(narrow, func(v string) bool { return !wideHas(v) })
}
