#!/usr/bin/env bash
# Checks each way to install Weir, as a user would, outside the checkout. It tests
# the commit at HEAD, tagged as a release in a temporary clone.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)

module=github.com/weir/weir
version=v0.0.1-check

work=$(mktemp -d)
demo=
trap '[ -z "$demo" ] || kill "$demo" 2>/dev/null || true; rm -rf "$work"' EXIT
cd "$work"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

expect_version() {
  local said
  said=$("$1" version)
  [[ $said == "weir $version "* ]] || fail "$1 calls itself '$said', not $version"
}

clone_release() {
  git init --quiet release
  git -C release fetch --quiet --no-tags --update-shallow "$checkout" HEAD
  git -C release checkout --quiet FETCH_HEAD
  git -C release -c tag.gpgSign=false tag "$version"
}

check_no_replace() {
  local settings
  settings=$(go mod edit -json release/go.mod)
  [[ $settings != *'"Old"'* ]] || fail "go.mod has a replace, which go install refuses"
  echo "ok: go.mod has no replace"
}

check_archive() {
  local url= statuses=
  release/scripts/dist.sh "$(go env GOHOSTOS)/$(go env GOHOSTARCH)" >/dev/null
  (cd release/dist && sha256sum -c SHA256SUMS >/dev/null)
  mkdir unpacked
  tar -xzf release/dist/*.tar.gz -C unpacked --strip-components=1
  [[ -s unpacked/LICENSE && -s unpacked/README.md ]] || fail "the archive lacks its licence or README"
  expect_version unpacked/weir

  (cd unpacked && exec env -i ./weir demo --listen 127.0.0.1:0) >demo.log 2>&1 &
  demo=$!
  for _ in {1..100}; do
    sleep 0.1
    url=$(grep -Eo 'http://127\.0\.0\.1:[0-9]+' demo.log | sed -n 1p) && break
  done
  [ -n "$url" ] || fail "the demo did not start: $(cat demo.log)"

  # The demo admits ten requests a minute.
  for _ in {1..11}; do
    statuses+=$(curl --silent --noproxy '*' --max-time 10 --output /dev/null --write-out '%{http_code} ' "$url/")
  done
  [[ $statuses =~ ^(200 ){10}429\ $ ]] || fail "the demo answered $statuses"
  kill "$demo"
  wait "$demo" || fail "the demo did not stop cleanly: $(cat demo.log)"
  demo=
  echo "ok: the unpacked archive runs the demo"
}

# From here on, the module's address leads to the clone. A module cache of its
# own keeps the made-up release out of the real one, which still serves the rest.
use_local_git_url() {
  GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
  export GOPROXY GOPRIVATE=${module%/*} GOMODCACHE=$work/modules GOBIN=$work/bin
  export GOFLAGS='-modcacherw -trimpath' CGO_ENABLED=0 GOWORK=off
  export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/release.insteadOf" GIT_CONFIG_VALUE_0=https://$module
}

check_go_install() {
  go install "$module/cmd/weir@$version"
  expect_version bin/weir
  echo "ok: go install"
}

check_go_get() {
  local answers others
  mkdir app
  cat >app/main.go <<EOF
package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"$module"
	"$module/httplimit"
)

func main() {
	lim, err := weir.New("api", weir.PerMinute(1))
	if err != nil {
		panic(err)
	}
	handler := httplimit.Middleware(lim)(http.NotFoundHandler())
	for range 2 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
		fmt.Print(w.Code, " ")
	}
}
EOF
  go -C app mod init app 2>/dev/null
  go -C app get "$module@$version" "$module/httplimit@$version"
  answers=$(go -C app run .)
  [ "$answers" = "404 429 " ] || fail "a program that uses the library printed '$answers'"
  echo "ok: go get"

  others=$(go -C app list -deps -f "{{with .Module}}{{if not (eq .Path \"app\" \"$module\")}}{{.Path}}{{end}}{{end}}" .)
  [ -z "$others" ] || fail "weir and httplimit bring in: $others"
  echo "ok: weir and httplimit compile no third-party package"
}

clone_release
check_no_replace
check_archive
use_local_git_url
check_go_install
check_go_get
