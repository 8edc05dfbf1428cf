package rules_test

import (
	"strings"
	"testing"
)

// blocking returns a site on which a request is refused exactly if it matches.
func blocking(t *testing.T, match string) *site {
	t.Helper()
	return newSite(t, "rules: [{name: r, limit: 0/min, match: "+match+"}]")
}

func TestNoSpellingDodgesAPath(t *testing.T) {
	for _, target := range []string{
		"/login", "/login/", "//login", "/LOGIN", "/%6cogin", "/a/../login", "/login?x=1", "/login#x",
		"/./login", "/login/.", "/login//", "/../login", "/a/%2e%2e/login", "/a%2f..%2flogin", `/a\..\login`, "/%5clogin",
		"/login;v=1", "/;x/login", "/a/..;/login", "/%256cogin", "/%25256cogin", "/login%3fx", "/login%00.png", "/login.", "/login%20",
		"/login.json", "/a//../../login", "/a//../login", "//host/login", "http://other.test/login", "HTTP://other.test:80//Login/", "http:/login",
		"/log%C4%B1n",
	} {
		s := newSite(t, "rules: [{name: login, limit: 1/min, match: {path: /login}}]")
		s.send("GET "+target).is(200).has("X-Target", target)
		s.send("GET /login").is(429)
	}
}

func TestOtherPathsAreLeftAlone(t *testing.T) {
	s := blocking(t, "{path: /login}")
	for _, target := range []string{"/", "/logins", "/login/x", "/a/login", "/?/login", "/a?x=/../login", "/login-x", "/login.d/x"} {
		s.send("GET "+target).is(200).has("X-RateLimit-Limit", "")
	}
}

func TestPrefixesAndParameters(t *testing.T) {
	s := blocking(t, `{path: [/api/*, "/users/{id}/posts", /café]}`)
	for target, status := range map[string]int{
		"/api": 429, "/api/": 429, "/api/a/b": 429, "/apiary": 200, "/api.js": 429, "/x/../api/a%2f..%2f..%2fb": 429,
		"/users/7/posts": 429, "/users/a%2Fb/posts": 429, "/users/../posts": 429, "/%75sers/a%2Fb/posts": 429,
		"/users/posts": 200, "/users/7/8/posts": 200, "/users/7/posts/1": 200,
		"/caf%C3%A9": 429, "/CAF%C3%89": 429, "/cafe": 200,
	} {
		s.send("GET " + target).is(status)
	}
}

func TestNoSpellingGainsAnExemption(t *testing.T) {
	s := newSite(t, "exempt: {paths: [/health, /static/*]}\nrules: [{name: all, limit: 0/min}]")
	for _, target := range []string{"/health", "/health?x=/../api", "/static/a%20b.png", "/static/%C3%A9/x.css", "http://example.com/health"} {
		s.send("GET " + target).is(200)
	}
	for _, target := range []string{
		"/api/x/../../health", "/HEALTH", "/%68ealth", "/health/", "//health", "/health;x", "/health.json", "/health#/../api", "/api?/health",
		"/static/../api", "/static/%2e%2e/api", "/static/..%2fapi", "/static/%252e%252e/api", `/static/..\api`, "/static/..;/api", "/static/..%20/api",
	} {
		s.send("GET " + target).is(429)
	}
	s.send("GET /api", "X-Original-URI: /health", "X-Forwarded-Uri: /health").is(429)
}

func TestAPathThatClimbsOutStillCountsWhereItBegan(t *testing.T) {
	s := newSite(t, "exempt: {paths: /health}\nrules: [{name: api, limit: 1/min, match: {path: /api/*}}]")
	s.send("GET /api/x/../../health").is(200)
	s.send("GET /api/y").is(429)
}

func TestAPathWithTooManyReadingsIsRefused(t *testing.T) {
	target := "GET /%" + strings.Repeat("25", 500) + "41"
	blocking(t, "{path: /login}").send(target).is(400)
	newSite(t, "rules: [{name: r, limit: 0/min, dry_run: true, match: {path: /login}}]").send(target).is(200)
}

func TestMethods(t *testing.T) {
	s := blocking(t, "{methods: [get, DELETE]}")
	s.send("HEAD /").is(429)
	s.send("get /").is(429)
	s.send("POST /").is(200)
	s.send("POST /", "X-HTTP-Method-Override: delete").is(429)
	s.send("POST /", "X_HTTP_Method_Override: PUT, DELETE").is(429)
	s.send("POST /?_method=PUT&_method=DELETE").is(429)
	s.send("GET /", "X-HTTP-Method-Override: POST").is(429)
}

func TestExemptMethodsAndPreflights(t *testing.T) {
	s := newSite(t, "exempt: {methods: HEAD, preflights: true}\nrules: [{name: all, limit: 0/min}]")
	origin, asks := "Origin: https://app.example", "Access-Control-Request-Method: POST"
	s.send("HEAD /").is(200)
	s.send("head /").is(429)
	s.send("HEAD /", "X-Method-Override: POST").is(429)
	s.send("OPTIONS /", origin, asks).is(200)
	s.send("OPTIONS /", origin).is(429)
	s.send("POST /", origin, asks).is(429)
	s.sendBody("OPTIONS /", "password=x", origin, asks).is(429)
}

func TestHosts(t *testing.T) {
	s := blocking(t, `{host: [API.example.com, "*.shop.test", "2001:db8::1"]}`)
	for host, status := range map[string]int{
		"api.example.com": 429, "API.Example.COM:8443": 429, "api.example.com.": 429, "api.example.com.:": 429, "x,api.example.com": 429,
		"a.shop.test": 429, "a.b.shop.test": 429, "[2001:DB8:0::1]:80": 429,
		"shop.test": 200, "myshop.test": 200, "api.example.com.evil.test": 200,
	} {
		s.send("GET /", "Host: "+host).is(status)
	}
	s.send("GET http://api.example.com/", "Host: other.test").is(429)
}

func TestHeaders(t *testing.T) {
	s := blocking(t, `{headers: {x-tier: [Free, "trial*"], X-App: "*"}}`)
	for _, tier := range []string{"X-Tier: free", "x-tier: FREE", "X-Tier: pro, free", `X-Tier: "free"; q=1`, "X_Tier: free", "X-Tier: trial-7"} {
		s.send("GET /", tier, "X-App: a").is(429)
	}
	s.send("GET /", "X-Tier: pro", "X-Tier: free", "X-App:").is(429)
	s.send("GET /", "X-Tier: freed", "X-App: a").is(200)
	s.send("GET /", "X-Tier: free").is(200)
}

func TestAddresses(t *testing.T) {
	s := newSite(t, `
trusted_proxies: 10.0.0.0/8
exempt: {ips: 198.51.100.9}
rules:
  - {name: a, limit: 0/min, match: {ips: [198.51.100.0/24, "2001:db8::/32"]}}
  - {name: b, limit: 0/min, match: {ips: private}}`)
	s.send("GET /").is(200)
	s.from("198.51.100.1").send("GET /").is(429).has("Weir-Rule", "a")
	s.from("::ffff:198.51.100.1").send("GET /").is(429)
	s.from("2001:db8::5").send("GET /").is(429).has("Weir-Key-Id", "2001:db8::/56")
	s.from("192.168.0.1").send("GET /").is(429).has("Weir-Rule", "b")
	s.from("198.51.100.9").send("GET /").is(200)
	s.from("10.0.0.1").send("GET /", "X-Forwarded-For: 198.51.100.9").is(200)
	s.from("10.0.0.1").send("GET /", "X-Forwarded-For: 198.51.100.9, 198.51.100.1").is(429)
	s.from("198.51.100.1").send("GET /", "X-Forwarded-For: 198.51.100.9").is(429)
}

func TestACDNsHeaderAndTheIPv6Prefix(t *testing.T) {
	s := newSite(t, "trusted_proxies: private\nclient_ip_header: CF-Connecting-IP\nipv6_prefix: 64\nrules: {name: all, limit: 0/min}")
	s.from("10.0.0.1").send("GET /", "CF-Connecting-IP: 2001:db8:0:1::9", "X-Forwarded-For: 192.0.2.1").has("Weir-Key-Id", "2001:db8:0:1::/64")
}

func TestFormatSuffixesCanBeLeftAlone(t *testing.T) {
	s := newSite(t, "format_suffix: false\nrules: {name: r, limit: 0/min, match: {path: [/app, /api/*]}}")
	for target, status := range map[string]int{"/app": 429, "/app.": 429, "/api/a.js": 429, "/app.js": 200, "/api.js": 200} {
		s.send("GET " + target).is(status)
	}
}
