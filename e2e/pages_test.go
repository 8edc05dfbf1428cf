package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// A shownPage is what the browser made of a page.
type shownPage struct {
	Text       string
	Panels     []string // the label of each that has something drawn in it
	Background string
	Fetched    int  // other resources
	Foreign    int  // elements that no page of ours has
	Overflows  bool // it scrolls sideways
}

const describePage = `({
	Text: document.body.innerText,
	Panels: [...document.querySelectorAll('.panels > svg')]
		.filter(svg => svg.querySelector('.admitted').getBoundingClientRect().height > 0).map(svg => svg.ariaLabel),
	Background: getComputedStyle(document.body).backgroundColor,
	Fetched: performance.getEntriesByType('resource').length,
	Foreign: document.querySelectorAll('script, img, iframe').length,
	Overflows: document.documentElement.scrollWidth > innerWidth,
})`

// viewPage carries out steps that load a page, and checks what holds for every page.
func viewPage(t *testing.T, tab context.Context, name string, steps ...chromedp.Action[chromedp.Void]) shownPage { //nolint:revive // t comes first in a test helper
	t.Helper()
	if err := chromedp.Do(tab, steps...); err != nil {
		t.Fatal(err)
	}
	page, err := chromedp.Run(tab, chromedp.Evaluate[shownPage](describePage))
	if err != nil {
		t.Fatal(err)
	}
	// A style sheet that the page's own policy blocked would leave it transparent.
	if page.Fetched != 0 || page.Foreign != 0 || page.Overflows || !strings.HasPrefix(page.Background, "rgb(") {
		t.Errorf("%s: %+v", name, page)
	}
	screenshot(t, tab, name)
	return page
}

// writePage runs a command with --html, and returns the page's address.
func writePage(t *testing.T, args ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "page.html")
	if _, stderr, status := runWeir(t, append(args, "--html", path)...); status != 0 {
		t.Fatal(stderr)
	}
	return "file://" + path
}

func TestBurstPage(t *testing.T) {
	tab := newBrowser(t)
	light := viewPage(t, tab, "burst", chromedp.Navigate(writePage(t, "burst", "--limit", "100/min", "--sent", "250")))
	want := []string{
		"rolling: peak 100", "sliding-log: peak 100", "sliding-counter: peak 200",
		"fixed-window: peak 200", "token-bucket: peak 199", "leaky-bucket: peak 100",
	}
	if len(light.Panels) != 12 || !slices.Equal(light.Panels[:6], want) {
		t.Errorf("got the panels %q", light.Panels)
	}
	mustContain(t, light.Text, "1.25", "Use rolling")

	if _, err := chromedp.Call(tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}},
	}); err != nil {
		t.Fatal(err)
	}
	if dark := viewPage(t, tab, "burst-dark"); dark.Background == light.Background {
		t.Errorf("the dark page is %s too", dark.Background)
	}
	viewPage(t, tab, "burst-phone", chromedp.EmulateViewport(375, 700))
}

func TestCalculatorPage(t *testing.T) {
	demo, tab := startWeir(t, "demo"), newBrowser(t)
	mustContain(t, viewPage(t, tab, "calculator", chromedp.Navigate(demo.url+"/burst")).Text, "0.90", "-2")

	calculate := func(name, count, window, sent string) shownPage {
		if _, err := chromedp.RunResponse(tab, chromedp.SetValue("[name=count]", count), chromedp.SetValue("[name=window]", window),
			chromedp.SetValue("[name=sent]", sent), chromedp.Click("form button")); err != nil {
			t.Fatal(err)
		}
		return viewPage(t, tab, name)
	}
	mustContain(t, calculate("calculator-large", "10000", "1d", "15000").Text, "10000/day", "0.75", "-5,000", "19,999")
	mustContain(t, calculate("calculator-error", "5", "<img src=x>", "1").Text, "<img src=x>", "unknown window")
}

func TestReplayPage(t *testing.T) {
	const hostile = `<img src=x onerror=alert(1)></svg><script>alert(2)</script>`
	var log strings.Builder
	for i := range 3000 {
		client := []string{"192.0.2.1", "192.0.2.2", hostile}[i*i%7%3]
		path := []string{"/", "/api/items", "/login"}[i%5%3]
		fmt.Fprintf(&log, `{"ts":%d,"ip":%q,"method":"GET","path":%q}`+"\n", 1743336000+i/3+i/500*50, client, path)
	}
	logFile := saveFile(t, "access.log", log.String()+hostile+"\n")
	rules := saveFile(t, "weir.yaml", `
rules:
  - {name: api, match: {path: /api/*}, limit: [30/min, 300/h]}
  - {name: login, match: {path: /login}, limit: 5/min, ban: 2m}
  - {name: account, match: {path: /login}, key: "body:email", limit: 5/min}`)

	tab := newBrowser(t)
	for _, c := range []struct {
		name   string
		flags  []string
		panels int
		want   string
	}{
		{"replay", []string{"--limit", "50/min"}, 6, "What 50/min for each client would have done"},
		{"replay-rules", []string{"--config", rules}, 3, "Rule account was not replayed"},
		{"replay-suggestions", nil, 0, "add --limit"},
	} {
		page := viewPage(t, tab, c.name, chromedp.Navigate(writePage(t, append([]string{"replay", logFile}, c.flags...)...)))
		mustContain(t, page.Text, "3,000 requests from 3 clients", c.want)
		if len(page.Panels) != c.panels || strings.Count(page.Text, hostile) < 2 {
			t.Errorf("%s: got the panels %q, and the text\n%s", c.name, page.Panels, page.Text)
		}
	}
	viewPage(t, tab, "replay-phone", chromedp.EmulateViewport(375, 700))
}
