#!/usr/bin/env bash
# Fuzzes every Fuzz target of the given packages in turn, each for the given time.
set -euo pipefail

time=${1:?usage: hack/fuzz.sh TIME [PACKAGE...], as in hack/fuzz.sh 30s ./...}
shift

# Reading the sources spares building the tests of every package, as `go test -list` would.
targets=$(go list -f '{{.ImportPath}} {{.Dir}}' "${@:-./...}" | while read -r package dir; do
	find "$dir" -maxdepth 1 -name '*_test.go' -exec sed -n "s|^func \(Fuzz[A-Za-z0-9_]*\)(.*|$package \1|p" {} +
done)
if [ -z "$targets" ]; then
	echo "There is no Fuzz target in ${*:-./...}" >&2
	exit 1
fi

status=0 results=
while read -r package target; do
	printf '\n== %s %s\n' "$package" "$target"
	result=ok
	go test -run '^$' -fuzz "^$target\$" -fuzztime "$time" "$package" </dev/null || result=FAIL status=1
	results+=$result$'\t'"$package $target"$'\n'
done <<<"$targets"
printf '\nEach for %s:\n%s' "$time" "$results"
exit $status
