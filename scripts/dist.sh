#!/usr/bin/env bash
# Builds the release archives and their checksums into dist/.
#
#   scripts/dist.sh [OS/ARCH]...
#
# The go command stamps each binary with the commit's tag, or else with a
# pseudo-version. One commit and one Go release always give the same bytes.
set -euo pipefail
cd "$(dirname "$0")/.."

[ $# -gt 0 ] || set -- {linux,darwin,windows}/{amd64,arm64}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/dist"

for target in "$@"; do
  os=${target%/*} arch=${target#*/}
  binary=$work/weir format=tar.gz extras=()
  case $os in
    linux) extras=(deploy/weir.service) ;;
    windows) binary+=.exe format=zip ;;
  esac

  CGO_ENABLED=0 GOOS=$os GOARCH=$arch \
    go build -buildvcs=true -trimpath -ldflags='-s -w' -o "$binary" ./cmd/weir
  version=$(go version -m "$binary" | awk '$1 == "mod" { print $3 }')
  name=weir_${version}_${os}_${arch}

  # git writes both formats, with the commit's time and none of this machine's users.
  TZ=UTC git -c tar.umask=022 archive --output="$work/dist/$name.$format" \
    --prefix="$name/" --add-file="$binary" HEAD LICENSE README.md docs ${extras[@]+"${extras[@]}"}
  echo "dist/$name.$format"
done

(cd "$work/dist" && sha256sum weir_* >SHA256SUMS)
rm -rf dist
mv "$work/dist" dist
