package rulefile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/keyid"
)

func (p *parser) rules(f field) {
	items := p.items(f)
	if len(items) > MaxRules {
		p.fail(items[MaxRules].node, fmt.Sprintf("there are %d rules, and the most is %d: "+
			"let rules share patterns such as /api/*, and give single clients their counts under keys", len(items), MaxRules))
		return
	}
	lines := map[string]int{}
	for _, item := range items {
		rule := p.rule(field{"a rule", item.node, item.node})
		if first, isTaken := lines[rule.Name]; isTaken && rule.Name != "" {
			p.fail(item.node, fmt.Sprintf("the rule on line %d is also named %q: rename one, since the name keeps their counts apart", first, rule.Name))
		} else {
			lines[rule.Name] = rule.Line
		}
		p.file.Rules = append(p.file.Rules, rule)
	}
}

func (p *parser) rule(f field) *Rule {
	r := &Rule{Line: f.node.Line, Key: Key{{Source: IP}}, Cost: 1, OnStoreFailure: p.policy}
	before := len(p.problems)
	found := p.fields(f, "{name: login, limit: 10/min}", readers{
		"name":             func(f field) { r.Name = parse(p, f, parseName) },
		"match":            func(f field) { r.Match = p.match(f) },
		"key":              func(f field) { r.Key = p.key(f) },
		"limit":            func(f field) { r.Limits = p.limits(f) },
		"cost":             func(f field) { r.Cost = p.number(f, 1, weir.MaxCount) },
		"ban":              func(f field) { r.Ban = parse(p, f, parseBan) },
		"refund_on":        func(f field) { r.RefundOn = words(p, p.items(f), parseStatus) },
		"dry_run":          func(f field) { r.DryRun = p.boolean(f) },
		"trust_key":        func(f field) { r.TrustKey = p.boolean(f) },
		"on_store_failure": func(f field) { r.OnStoreFailure = parse(p, f, parsePolicy) },
		"keys":             later,
		"plans":            later,
	})
	switch {
	case len(p.problems) > before || p.work > maxWork:
	case r.Name == "":
		p.fail(f.node, "this rule has no name: add one, like name: login")
	case len(r.Limits) == 0:
		p.fail(f.node, fmt.Sprintf("rule %q has no limit: add one, like limit: 100/min", r.Name))
	default:
		p.checkCost(r, r.Limits, cmp.Or(found["cost"].node, f.node))
		if f, ok := found["keys"]; ok {
			r.Keys = p.otherCounts(r, f, "{203.0.113.7: 1000/min}", func(f field) string { return p.keyID(r, f) })
		}
		if f, ok := found["plans"]; ok {
			r.Plans = p.otherCounts(r, f, "{pro: 1000/min}", p.text)
		}
	}
	return r
}

// A name goes into headers, metrics and the store's keys as it is.
var nameSyntax = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func parseName(text string) (string, error) {
	if !nameSyntax.MatchString(text) {
		return "", errors.New("use up to 64 letters, digits, dots, hyphens and underscores, like login-account")
	}
	return text, nil
}

func parseBan(text string) (time.Duration, error) {
	if limit, err := weir.ParseLimit("1/" + text); err == nil && limit.Window > 0 {
		return limit.Window, nil
	}
	return 0, errors.New("use a length of time like 30s, 15m, 2h or 1d, up to 400 days")
}

func (p *parser) limits(f field) (limits []weir.Limit) {
	items := p.someItems(f)
	if len(items) > MaxLimits {
		p.fail(f.node, fmt.Sprintf("a rule has at most %d limits, and this has %d: split it in two", MaxLimits, len(items)))
		return nil
	}
	for _, item := range items {
		limit, ok := p.limit(item, weir.Rolling)
		if !ok {
			continue
		}
		if i := indexOfState(limits, limit); i >= 0 {
			p.fail(item.node, fmt.Sprintf("%v and %v count the same window: keep the lower", limits[i], limit))
		}
		limits = append(limits, limit)
	}
	return limits
}

// indexOfState finds the limit that would share its state with limit.
func indexOfState(limits []weir.Limit, limit weir.Limit) int {
	return slices.IndexFunc(limits, func(l weir.Limit) bool { return sameWindow(l, limit) && l.Algorithm == limit.Algorithm })
}

func sameWindow(a, b weir.Limit) bool { return a.Window == b.Window && a.Calendar == b.Calendar }

// limit reads "100/min" or {rate, algorithm, burst, time_zone}.
func (p *parser) limit(f field, usual weir.Algorithm) (limit weir.Limit, ok bool) {
	before := len(p.problems)
	rate, algorithm, burst, zone := f, usual, int64(0), (*time.Location)(nil)
	if f.node.Kind == yaml.MappingNode {
		rate, ok = p.fields(f, "", readers{
			"rate":      later,
			"algorithm": func(f field) { algorithm = parse(p, f, parseAlgorithm) },
			"burst":     func(f field) { burst = p.number(f, 1, weir.MaxCount) },
			"time_zone": func(f field) { zone = parse(p, f, parseZone) },
		})["rate"]
		if !ok {
			if len(p.problems) == before {
				p.fail(f.node, "this limit has no rate: add one, like rate: 100/min")
			}
			return limit, false
		}
	}
	text := p.text(rate)
	if text == "" || len(p.problems) > before {
		return limit, false
	}
	limit, err := weir.ParseLimit(text)
	if err == nil {
		limit.Algorithm, limit.Burst, limit.Zone = cmp.Or(algorithm, limit.Algorithm), burst, zone
		if limit.Calendar != 0 {
			limit.Zone = cmp.Or(zone, p.zone)
		}
		err = limit.Validate()
	}
	if err != nil {
		p.fail(rate.node, err.Error())
	}
	return limit, err == nil
}

func parseAlgorithm(text string) (weir.Algorithm, error) {
	algorithm, err := weir.ParseAlgorithm(text)
	if err != nil {
		var names []string
		for _, algorithm := range weir.Algorithms() {
			names = append(names, algorithm.String())
		}
		return 0, errors.New(suggest(text, names))
	}
	return algorithm, nil
}

func (p *parser) checkCost(r *Rule, limits []weir.Limit, at *yaml.Node) {
	for _, limit := range limits {
		if most := limit.Capacity(); most > 0 && r.Cost > most {
			p.fail(at, fmt.Sprintf("a cost of %d can never fit %v, which admits %d at once: lower the cost, or raise the limit", r.Cost, limit, most))
		}
	}
}

// keyID does not show a bad value, which may well be a client's secret.
func (p *parser) keyID(r *Rule, f field) string {
	text := p.text(f)
	id, ok := keyid.Parse(text, p.resolver)
	switch {
	case ok || text == "":
	case strings.Contains(text, "/"):
		p.fail(f.node, "this is not one key's ID: for a range of addresses, add a rule with match: {ips: […]}")
	case len(r.Key) > 1:
		p.fail(f.node, "this is not a key ID: copy the key_id of a refusal, which joins the IDs of the parts with +")
	default:
		p.fail(f.node, "this is not a key ID: if it is the key itself, write "+r.Key[0].ID(text)+", so that the file holds no secret")
	}
	return id
}

// otherCounts reads the counts of named keys or plans.
func (p *parser) otherCounts(r *Rule, f field, example string, readName func(field) string) map[string][]weir.Limit {
	counts := map[string][]weir.Limit{}
	for _, entry := range p.entries(f, example) {
		name := readName(field{f.name, entry.key, entry.key})
		if counts[name] != nil && name != "" {
			p.fail(entry.key, fmt.Sprintf("%s is listed twice under %s: keep one", quote(name), f.name))
		}
		counts[name] = p.recount(r.Limits, field{f.name, entry.key, entry.node})
		p.checkCost(r, counts[name], entry.node)
	}
	return counts
}

// recount returns the rule's limits with other counts. Windows and algorithms
// stay, so that a client who changes plan keeps what it has used.
func (p *parser) recount(own []weir.Limit, f field) []weir.Limit {
	limits, isSet := slices.Clone(own), make([]bool, len(own))
	for _, item := range p.someItems(f) {
		if _, err := strconv.Atoi(item.node.Value); err == nil && len(own) == 1 && f.node.Kind == yaml.ScalarNode {
			limits[0].Count = p.number(item, 0, weir.MaxCount)
			continue
		}
		i := p.recounted(own, isSet, item)
		if i < 0 {
			continue
		}
		limit, ok := p.limit(item, own[i].Algorithm)
		if !ok {
			continue
		}
		if limit.Algorithm != own[i].Algorithm || limit.Zone != p.zone && limit.Zone != nil {
			p.fail(item.node, "only the count and the burst can differ from the rule's limit: remove the algorithm and time zone")
		}
		limits[i].Count, limits[i].Burst, isSet[i] = limit.Count, cmp.Or(limit.Burst, own[i].Burst), true
	}
	return limits
}

// recounted returns which of the rule's limits an item gives a count for, or -1.
func (p *parser) recounted(own []weir.Limit, isSet []bool, item field) int {
	rate := item
	if item.node.Kind == yaml.MappingNode {
		for _, entry := range p.entries(item, "") {
			if entry.name == "rate" {
				rate = entry
			}
		}
	}
	limit, ok := p.limit(rate, weir.Rolling)
	if !ok {
		return -1
	}
	for i := range own {
		if sameWindow(own[i], limit) && !isSet[i] {
			return i
		}
	}
	p.fail(item.node, fmt.Sprintf("%v replaces none of the rule's limits %v: give one count for a window that the rule has", limit, own))
	return -1
}

// Statuses is a set of HTTP statuses. A number below 10 is a class, such as 2xx.
type Statuses []int

// Has reports whether the set holds status.
func (s Statuses) Has(status int) bool {
	return status >= 100 && (slices.Contains(s, status) || slices.Contains(s, status/100))
}

func (s Statuses) String() string {
	names := make([]string, len(s))
	for i, status := range s {
		if names[i] = strconv.Itoa(status); status < 10 {
			names[i] += "xx"
		}
	}
	return strings.Join(names, ", ")
}

var statusSyntax = regexp.MustCompile(`^(?:101|[2-5](?:\d\d|xx))$`)

func parseStatus(text string) (int, error) {
	if text = strings.ToLower(text); !statusSyntax.MatchString(text) {
		return 0, errors.New("use a final status like 204, or a class like 2xx")
	}
	return strconv.Atoi(strings.TrimSuffix(text, "xx"))
}
