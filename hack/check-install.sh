#!/usr/bin/env bash
# Installs rvobserver both ways that users can, from a release archive and with `go install`, and has
# each binary gate a write from outside the checkout. `go install` gets HEAD, without uncommitted changes.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
commit=$(git rev-parse HEAD)
version=check-${commit:0:12}
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

echo "Installing from an archive"
make --no-print-directory dist DIST="$work/dist" VERSION="$version" PLATFORMS="$(go env GOHOSTOS)/$(go env GOHOSTARCH)"
(cd "$work/dist" && if command -v sha256sum >/dev/null; then sha256sum -c checksums.txt; else shasum -a 256 -c checksums.txt; fi)
mkdir "$work/archive"
tar -xzf "$work"/dist/*.tar.gz -C "$work/archive" --strip-components=1
test -s "$work/archive/README.md"

echo "Installing $module/cmd/rvobserver@$commit from a local git URL"
git clone --quiet --bare --no-local . "$work/origin.git"
git config --file "$work/gitconfig" "url.file://$work/origin.git.insteadOf" "https://$module"
# A module cache of its own neither finds nor leaves a copy of this module. The usual cache serves the
# dependencies, and with dist's build settings they need not be compiled again.
proxy=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
(
	cd "$work"
	export GIT_CONFIG_GLOBAL=$work/gitconfig GIT_ALLOW_PROTOCOL=file
	export GOPRIVATE=$module GONOPROXY=$module GOPROXY=$proxy GOMODCACHE=$work/modules GOBIN=$work/go-install
	CGO_ENABLED=0 go install -trimpath "$module/cmd/rvobserver@$commit"
)

go test -tags install -count=1 -v ./test/install -args \
	-version "${commit:0:12}" "$work/archive/rvobserver" "$work/go-install/rvobserver"
