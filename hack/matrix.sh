#!/usr/bin/env bash
# Runs the tests on other releases of etcd and kube-apiserver, and ends with a table of what ran.
# `make matrix` runs it from the top of the checkout. A row is STORE:APISERVER.
#   The store    3.5: etcd of that release. 3.4 is the one on PATH, and the others are built from hack/etcd/
#                3.5+3.6: members of both, as in the middle of an upgrade
#                kine: built from hack/kine/
#   The replicas 1.30.3: that kube-apiserver from conda-forge
#                1.37: built from hack/kubernetes/, with the kubectl of $KUBERNETES_VERSION
#                1.36+1.37: one of each, with peer proxying
# $TESTFLAGS go to `go test`.
set -uo pipefail

usage='usage: KUBERNETES_VERSION=1.34.3 hack/matrix.sh ROW...; a row is like 3.5:1.32.3, 3.6+3.7:1.36, 3.7:1.36+1.37 or kine:1.37'
if [ $# -eq 0 ] || [ -z "${KUBERNETES_VERSION:-}" ]; then
	echo "$usage" >&2
	exit 2
fi
for row; do
	# TestMixedReleases names what differs between its two releases, so it takes no other pair.
	if [[ ! $row =~ ^(3\.[4-7](\+3\.[4-7])?|kine):(1\.[0-9]+(\.[0-9]+)?|1\.36\+1\.37)$ || $row == kine:*+* ]]; then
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

# apiserver_program prints the path of a kube-apiserver: conda-forge's for 1.34.3, a built one for 1.37.
apiserver_program() {
	if [[ $1 == 1.*.* ]]; then
		hack/install-kubernetes.sh "$1" >&2 && echo "$PWD/.tools/kubernetes-$1/bin/kube-apiserver"
	else
		hack/install-kubernetes.sh "$KUBERNETES_VERSION" .tools/bin >&2 && hack/build-server.sh "kubernetes/$1"
	fi
}

# run_row sets stores, apiservers and suites to what it used.
run_row() {
	local store_releases=${1%:*} apiserver_releases=${1#*:} packages=./test/integration flags=
	case $1 in
	kine:*) suites=TestRealKine flags='-tags=kine' ;;
	*:*+*) suites=TestMixedReleases flags='-tags=mixed' ;;
	*) suites='test/integration observer/apiserver observer/etcd' ;;
	esac
	if [ -n "$flags" ]; then
		flags+=" -run=^$suites\$"
	else
		packages=./${suites// / ./}
	fi

	local release program etcd_programs='' apiserver_programs='' kine=''
	stores='' apiservers=''
	for release in ${store_releases//+/ }; do
		if [ "$release" = kine ]; then
			kine=$(hack/build-server.sh kine) || return
			stores="kine $("$kine" --version | sed -n 's/^kine version v\([^ ]*\).*/\1/p')"
		else
			program=$(etcd_program "$release") || return
			etcd_programs+=${etcd_programs:+,}$program stores+=${stores:+ and }$(etcd_version "$program")
		fi
	done
	for release in ${apiserver_releases//+/ }; do
		program=$(apiserver_program "$release") || return
		apiserver_programs+=${apiserver_programs:+,}$program
		apiservers+=${apiservers:+ and }$("$program" --version | sed 's/^Kubernetes v//')
	done
	# shellcheck disable=SC2086 # The flags and the packages are lists of words.
	SANDBOX_ETCD=$etcd_programs SANDBOX_KINE=$kine SANDBOX_MIXED=$apiserver_programs KUBEBUILDER_ASSETS=${program%/*} \
		.tools/bin/gotestsum --format=pkgname --post-run-command=hack/no-skip.sh --jsonfile="$logs/$1.json" -- \
		-count=1 -p=2 -parallel=4 -timeout=30m $flags ${TESTFLAGS:-} $packages
}

table='| Store | kube-apiserver | Tests | Passed | Skipped | Seconds | Result |
|---|---|---|---|---|---|---|'
status=0
for row; do
	printf '\n== %s (at %d s)\n' "$row" "$SECONDS"
	log=$logs/$row.log result=ok started=$SECONDS
	: >"$logs/$row.json"
	run_row "$row" >"$log" 2>&1 || result=FAILED
	cat "$log"
	passed=$(grep -c '"Action":"pass".*"Test":' "$logs/$row.json")
	skipped=$(grep -c '"Action":"skip".*"Test":' "$logs/$row.json")
	if [ "$passed" -eq 0 ] || [ $result != ok ]; then
		result="FAILED, see .tools/matrix/$row.log" status=1
	fi
	table+=$'\n'"| ${stores:-${row%:*}} | ${apiservers:-${row#*:}} | ${suites// /, } | $passed | $skipped | $((SECONDS - started)) | $result |"
done
printf '\n%s\n' "$table"
if [ -n "${TESTFLAGS:-}" ]; then
	printf '\nWith the flags: %s\n' "$TESTFLAGS"
fi
exit $status
