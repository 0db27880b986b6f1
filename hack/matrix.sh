#!/usr/bin/env bash
# Runs the tests on other releases of etcd and kube-apiserver, and ends with a table of what ran.
# `make matrix` runs it from the top of the checkout, with the rows wanted:
#   3.5      etcd members of that release: 3.4 is the etcd on PATH, the others are built from hack/etcd/
#   3.5+3.6  members of both, as in the middle of an upgrade
#   1.30.3   that kube-apiserver from conda-forge
# Rows of etcd use the kube-apiserver $KUBERNETES_VERSION. $TESTFLAGS go to `go test`.
set -uo pipefail

usage='usage: KUBERNETES_VERSION=1.34.3 hack/matrix.sh ROW...; a row is like 3.5, 3.5+3.6 or 1.30.3'
if [ $# -eq 0 ] || [ -z "${KUBERNETES_VERSION:-}" ]; then
	echo "$usage" >&2
	exit 2
fi
for row; do
	if [[ ! $row =~ ^(3\.[4-7](\+3\.[4-7])?|1\.[0-9]+\.[0-9]+)$ ]]; then
		echo "$row is no row; $usage" >&2
		exit 2
	fi
done
logs=$PWD/.tools/matrix
mkdir -p "$logs"

etcd_version() { "$1" --version | sed -n 's/^etcd Version: //p'; }

# etcd_program prints the path of an etcd of one minor release.
etcd_program() {
	local program=$PWD/.tools/etcd-$1/etcd
	if [ -d "hack/etcd/$1" ]; then
		go build -C "hack/etcd/$1" -buildvcs=false -o "$program" go.etcd.io/etcd/server/v3 || return
	elif ! program=$(command -v etcd) || [[ $(etcd_version "$program") != "$1".* ]]; then
		echo "This row needs etcd $1 on PATH, such as the etcd-server package of Debian 12." >&2
		return 1
	fi
	echo "$program"
}

# run_row sets etcds, kubernetes and suites to what it used.
run_row() {
	local minors=${1//+/ } minor program programs=
	etcds='' kubernetes=$KUBERNETES_VERSION suites='test/integration observer/etcd'
	if [[ $1 == 1.* ]]; then
		minors=3.7 kubernetes=$1 suites='test/integration observer/apiserver'
	fi
	for minor in $minors; do
		program=$(etcd_program "$minor") || return
		programs+=${programs:+,}$program etcds+=${etcds:+ and }$(etcd_version "$program")
	done
	hack/install-kubernetes.sh "$kubernetes" || return
	# shellcheck disable=SC2086 # The flags and the suites are lists of words.
	SANDBOX_ETCD=$programs KUBEBUILDER_ASSETS=$PWD/.tools/kubernetes-$kubernetes/bin \
		.tools/bin/gotestsum --format=pkgname --post-run-command=hack/no-skip.sh --jsonfile="$logs/$1.json" -- \
		-count=1 -p=2 -timeout=30m ${TESTFLAGS:-} ./${suites// / ./}
}

table='| etcd | kube-apiserver | Suites | Passed | Skipped | Result |
|---|---|---|---|---|---|'
status=0
for row; do
	printf '\n== %s (at %d s)\n' "$row" "$SECONDS"
	log=$logs/$row.log result=ok
	: >"$logs/$row.json"
	run_row "$row" >"$log" 2>&1 || result=FAILED
	cat "$log"
	passed=$(grep -c '"Action":"pass".*"Test":' "$logs/$row.json")
	skipped=$(grep -c '"Action":"skip".*"Test":' "$logs/$row.json")
	if [ "$passed" -eq 0 ] || [ $result != ok ]; then
		result="FAILED, see .tools/matrix/$row.log" status=1
	fi
	table+=$'\n'"| ${etcds:-$row} | $kubernetes | ${suites// /, } | $passed | $skipped | $result |"
done
printf '\n%s\n' "$table"
if [ -n "${TESTFLAGS:-}" ]; then
	printf '\nWith the flags: %s\n' "$TESTFLAGS"
fi
exit $status
