package weir_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
)

var goodLimits = map[string]weir.Limit{
	"100/min":               weir.PerMinute(100),
	" 100 / MIN\r\n":        weir.PerMinute(100),
	"100\u00a0per\tMinute":  weir.PerMinute(100),
	"5/15m":                 per(5, 15*time.Minute, weir.Rolling),
	"5 per 15 minutes":      per(5, 15*time.Minute, weir.Rolling),
	"10/s":                  weir.PerSecond(10),
	"10r/s":                 weir.PerSecond(10),
	"10 requests per sec":   weir.PerSecond(10),
	"1000 per hour":         weir.PerHour(1000),
	"1,000/h":               weir.PerHour(1000),
	"5000/day":              weir.PerDay(5000),
	"0/d":                   weir.PerDay(0),
	"3/1h30m":               per(3, 90*time.Minute, weir.Rolling),
	"3/1.1s":                per(3, 1100*time.Millisecond, weir.Rolling),
	"1/1ms":                 per(1, time.Millisecond, weir.Rolling),
	"1000000000000/400d":    per(weir.MaxCount, weir.MaxWindow, weir.Rolling),
	"7/2 weeks":             per(7, 14*day, weir.Rolling),
	"10000/calendar-month":  {Count: 10000, Calendar: weir.CalendarMonth, Algorithm: weir.FixedWindow},
	"10 per Calendar Day":   {Count: 10, Calendar: weir.CalendarDay, Algorithm: weir.FixedWindow},
	"10/calendar_day":       {Count: 10, Calendar: weir.CalendarDay, Algorithm: weir.FixedWindow},
	"1_000_000 reqs/ 30 d ": per(1_000_000, 30*day, weir.Rolling),
}

var badLimits = map[string]string{
	"100/fortnight":           `limit "100/fortnight": unknown window "fortnight": use ms, s, min`,
	"100/month":               "30 days or a calendar month? Write 100/30d or 100/calendar-month",
	"100 per 1 Month":         "30 days or a calendar month",
	"":                        "like 100/min",
	"100":                     "like 100/min",
	"1.5/s":                   "whole count",
	"1,5/s":                   "whole count",
	"100/60":                  `unknown window "60"`,
	"-5/s":                    "count -5 is out of range",
	"99999999999999999999/s":  "count 99999999999999999999 is out of range",
	"5/0s":                    "window 0s is out of range",
	"5/401d":                  "window 401d is out of range",
	"5/99999999999999999999h": "out of range",
	"5/h m":                   `unknown window "hm"`,
	strings.Repeat("9", 5000): "longer than 200 bytes",
}

func TestParseLimit(t *testing.T) {
	for text, want := range goodLimits {
		got, err := weir.ParseLimit(text)
		must(t, err)
		expect(t, text, got, want)
	}
	for text, mention := range badLimits {
		_, err := weir.ParseLimit(text)
		expectError(t, err, mention)
	}
}

func FuzzParseLimit(f *testing.F) {
	for text := range goodLimits {
		f.Add(text)
	}
	for text := range badLimits {
		f.Add(text)
	}
	f.Add("1/1.0000001s")
	f.Fuzz(func(t *testing.T, text string) {
		limit, err := weir.ParseLimit(text)
		if err != nil {
			return
		}
		again, err := weir.ParseLimit(limit.String())
		must(t, err)
		expect(t, "printed and read again", again, limit)
		mustNew(t, "fuzz", limit)
	})
}

func TestParseAlgorithm(t *testing.T) {
	names := map[string]weir.Algorithm{
		"sliding-window-log": weir.SlidingLog, "sliding-window-counter": weir.SlidingCounter, "Token _Bucket": weir.TokenBucket,
	}
	for _, a := range weir.Algorithms() {
		names[a.String()] = a
	}
	for name, want := range names {
		got, err := weir.ParseAlgorithm(name)
		must(t, err)
		expect(t, name, got, want)
	}
	_, err := weir.ParseAlgorithm("gcra")
	expectError(t, err, `"gcra": use one of rolling, sliding-log`)
}
