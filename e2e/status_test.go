package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

const shopRules = `
trusted_proxies: [127.0.0.1]
rules:
  - {name: everyone, limit: 600/min}
  - {name: login, match: {methods: [POST], path: /login}, limit: 10/min, ban: 15m}
  - {name: login-account, match: {methods: [POST], path: /login}, key: 'body:email', limit: 5/min, refund_on: [204]}
  - {name: api, match: {path: /api/*}, key: 'header:X-API-Key', limit: [60/min, 1000/h]}
  - {name: export, match: {path: /api/export}, limit: {rate: 100/h, algorithm: token-bucket, burst: 20}, cost: 5, dry_run: true}`

const (
	guesser = "X-Forwarded-For: 203.0.113.7"
	markup  = "<img src=x id=injected>"
)

// busyShop starts a gateway that has refused a few clients.
func busyShop(t *testing.T) *process {
	t.Helper()
	app, _ := startApp(t)
	shop := startWeir(t, "proxy", "--upstream", app, "--admin", "127.0.0.1:0", "--config", saveFile(t, "weir.yaml", shopRules))
	for i := range 120 {
		get(t, shop.url+"/api/orders", "X-API-Key: "+markup, "X-Forwarded-For: 198.51.100.20")
		get(t, shop.url+"/", fmt.Sprintf("X-Forwarded-For: 192.0.2.%d", i))
		if i < 45 {
			login(t, shop.url+"/login", fmt.Sprintf("user%d@example.com", i), "guess", guesser)
		}
		if i < 12 {
			get(t, shop.url+"/api/export", "X-API-Key: reports", "X-Forwarded-For: 2001:db8:0:100::1")
			login(t, shop.url+"/login", "ann@example.com", "guess", fmt.Sprintf("X-Forwarded-For: 192.0.2.%d", i))
		}
	}
	return shop
}

// visit takes steps that lead to a new page, and returns its status and text.
func visit(t *testing.T, browser context.Context, steps ...chromedp.Action[chromedp.Void]) reply { //nolint:revive // t comes first in a test helper
	t.Helper()
	response, err := chromedp.RunResponse(browser, steps...)
	must(t, err)
	text, err := chromedp.Run(browser, chromedp.Evaluate[string](`location.href + "\n" + document.body.innerText`))
	must(t, err)
	return reply{status: int(response.Status), body: text}
}

func lookUp(text string) chromedp.Action[chromedp.Void] {
	return chromedp.Steps(chromedp.SendKeys("input[name=key]", text), chromedp.Click("form[action=lookup] button"))
}

func TestStatusPageFindsAndUnblocksAClient(t *testing.T) {
	shop, browser := busyShop(t), newBrowser(t)
	visit(t, browser, chromedp.Navigate(shop.adminURL)).is(t, 200, "POST /login", "60/min and 1000/h", "dry run", "2001:db8:0:100::/56")
	visit(t, browser, chromedp.Click(`#most-refused a[href*="2001"]`)).is(t, 200, "over the limit (dry run)")
	visit(t, browser, lookUp("Ann@Example.com")).is(t, 200, "refused for ")
	if page := visit(t, browser, lookUp(markup)).is(t, 200, "?id=k_", "refused for "); strings.Contains(page.body, "injected") {
		t.Errorf("the secret is on the page or in its address:\n%s", page.body)
	}
	visit(t, browser, lookUp("nobody")).is(t, 200, "Nothing counts against")

	visit(t, browser, lookUp("203.0.113.7")).is(t, 200, "banned for 1")
	screenshot(t, browser, "status")
	login(t, shop.url+"/login", "bob@example.com", "guess", guesser).is(t, 429)
	visit(t, browser, chromedp.Click("#key button")).is(t, 200, "203.0.113.7 is reset")
	login(t, shop.url+"/login", "bob@example.com", "guess", guesser).is(t, 200)
}

func TestOtherPagesCannotDriveTheAdminListener(t *testing.T) {
	shop, browser := busyShop(t), newBrowser(t)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method=post action="%s/reset"><input name=id value=203.0.113.7><button>Win</button></form>`, shop.adminURL)
	}))
	defer site.Close()
	visit(t, browser, chromedp.Navigate(site.URL)).is(t, 200)
	visit(t, browser, chromedp.Click("button")).is(t, 403, "other sites")
	visit(t, browser, chromedp.Navigate(strings.Replace(shop.adminURL, "127.0.0.1", "rebound.test", 1))).is(t, 403, "Host")
	login(t, shop.url+"/login", "bob@example.com", "guess", guesser).is(t, 429)
}

func TestStatusPageTakesTheTokenAsAPassword(t *testing.T) {
	t.Setenv("WEIR_ADMIN_TOKEN", token)
	shop, browser := busyShop(t), newBrowser(t)
	visit(t, browser, chromedp.Navigate(strings.Replace(shop.adminURL, "127.0.0.1", "operator:"+token+"@weir.test", 1))).is(t, 200, "203.0.113.7")
	visit(t, browser, chromedp.Click(`button[aria-label="Reset 203.0.113.7"]`)).is(t, 200, "is reset")
}
