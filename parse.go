package weir

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	limitSyntax = regexp.MustCompile(`^(-?\d+|[1-9]\d{0,2}(?:[,_]\d{3})+)(?:r|reqs?|requests?)?(?:/|per)(.+)$`)
	spanSyntax  = regexp.MustCompile(`^(\d+(?:\.\d+)?)?([a-zµ]+)`)
)

// units runs from the longest down. A unit prints as its first name when there
// is one of it, and as its second after a number.
var units = []struct {
	length time.Duration
	names  []string
}{
	{7 * day, []string{"week", "w", "wk", "weeks"}},
	{day, []string{"day", "d", "days"}},
	{time.Hour, []string{"h", "h", "hr", "hrs", "hour", "hours"}},
	{time.Minute, []string{"min", "m", "mins", "minute", "minutes"}},
	{time.Second, []string{"s", "s", "sec", "secs", "second", "seconds"}},
	{time.Millisecond, []string{"ms", "ms", "millisecond", "milliseconds"}},
	{time.Microsecond, []string{"us", "us", "µs"}},
}

// maxLimitText is far above any real limit, and keeps errors short.
const maxLimitText = 200

// ParseLimit reads a limit such as "100/min", "5/15m", "1000 per hour", "10r/s",
// "5000/day" or "10000/calendar-month". Letter case and spaces make no difference.
func ParseLimit(text string) (Limit, error) {
	if len(text) > maxLimitText {
		return Limit{}, fmt.Errorf("limit %.20q… is longer than %d bytes: write it like 100/min", text, maxLimitText)
	}
	limit, err := parseLimit(fold(text))
	if err != nil {
		return Limit{}, fmt.Errorf("limit %q: %w", text, err)
	}
	return limit, nil
}

func parseLimit(text string) (Limit, error) {
	parts := limitSyntax.FindStringSubmatch(text)
	if parts == nil {
		return Limit{}, errors.New("write a whole count and a window, like 100/min, 5/15m or 1000 per hour")
	}
	count, err := strconv.ParseInt(strings.NewReplacer(",", "", "_", "").Replace(parts[1]), 10, 64)
	if err != nil {
		return Limit{}, fmt.Errorf("count %s is out of range: use 0 to %d", parts[1], int64(MaxCount))
	}
	limit := Limit{Count: count}
	switch strings.NewReplacer("calendar-", "calendar", "calendar_", "calendar").Replace(parts[2]) {
	case "calendarday":
		limit.Calendar, limit.Algorithm = CalendarDay, FixedWindow
	case "calendarmonth":
		limit.Calendar, limit.Algorithm = CalendarMonth, FixedWindow
	case "month", "months", "mo", "1month", "1mo":
		return Limit{}, fmt.Errorf("do you mean 30 days or a calendar month? Write %d/30d or %[1]d/calendar-month", count)
	default:
		if limit.Window, err = parseWindow(parts[2]); err != nil {
			return Limit{}, err
		}
	}
	return limit, limit.Validate()
}

// parseWindow adds up spans such as "1h30m". Fractions are exact, and a window
// too long for a Duration is reported rather than wrapped.
func parseWindow(text string) (time.Duration, error) {
	total := new(big.Rat)
	for rest := text; rest != ""; {
		span := spanSyntax.FindStringSubmatch(rest)
		if span == nil || unitLength(span[2]) == 0 {
			return 0, fmt.Errorf("unknown window %q: use ms, s, min, h, day or week, "+
				"with or without a number (15m), or calendar-day or calendar-month", text)
		}
		number := big.NewRat(1, 1)
		if span[1] != "" {
			number.SetString(span[1])
		}
		total.Add(total, number.Mul(number, big.NewRat(int64(unitLength(span[2])), 1)))
		rest = rest[len(span[0]):]
	}
	if total.Cmp(big.NewRat(int64(MaxWindow), 1)) > 0 {
		return 0, fmt.Errorf("window %s is out of range: use 1ms to 400 days", text)
	}
	return time.Duration(new(big.Int).Quo(total.Num(), total.Denom()).Int64()), nil
}

func unitLength(name string) time.Duration {
	for _, unit := range units {
		if slices.Contains(unit.names, name) {
			return unit.length
		}
	}
	return 0
}

func formatWindow(window time.Duration) string {
	for _, unit := range units {
		switch {
		case window == unit.length:
			return unit.names[0]
		case window > 0 && window%unit.length == 0:
			return strconv.FormatInt(int64(window/unit.length), 10) + unit.names[1]
		}
	}
	return window.String()
}

// fold drops what makes no difference to a name: letter case and spaces.
func fold(text string) string { return strings.ToLower(strings.Join(strings.Fields(text), "")) }
