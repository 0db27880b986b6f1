#!/bin/sh
# Restarts etcd members and kube-apiserver replicas one host at a time, each under rvobserver lock. See docs/upgrades.md.
set -eu
export TIMEOUT="${TIMEOUT:-300}" SILENCE="${SILENCE:-5}"

usage() {
	cat >&2 <<'USAGE'
usage: rolling-restart.sh HOOK HOST[,etcd=URL][,apiserver=URL]...

HOOK is run as: HOOK stop|start etcd|apiserver HOST
rvobserver must be on PATH, and finds the cluster by RVOBSERVER_* or RVOBSERVER_CONFIG.

  TIMEOUT  seconds that each wait may take (default 300)
  SILENCE  seconds without an answer after which a member counts as down (default 5)
  COMPARE  no, to check positions alone and compare no data (default yes)
USAGE
	printf '\n%s\n' "$*" >&2
	exit 2
}

# state TIER asks this host's member alone, and prints the order that would leave it so. Exit 3 is silence.
state() {
	case $1 in
	etcd) set -- --tier etcd --endpoints "$etcd" --discover=false ;;
	apiserver) set -- --tier apiserver --apiservers "$apiserver" --resource leases -n kube-system ;;
	esac
	status=0
	rvobserver check 1 --expect reached --quorum 1 --timeout "$SILENCE" --quiet "$@" || status=$?
	case $status in 0 | 1 | 5) echo start ;; 3) echo stop ;; esac
}

# A hook may return before its work is done, so each step waits for the member itself.
step() {
	echo "== $host: $1 $2"
	"$hook" "$1" "$2" "$host"
	deadline=$(($(date +%s) + TIMEOUT))
	until [ "$(state "$2")" = "$1" ]; do
		[ "$(date +%s)" -lt $deadline ] || { echo "$2 did not $1 within $TIMEOUT s" >&2 && exit 1; }
		sleep 1
	done
}

# lock runs this part, and tells it where the host's members are. A replica needs its etcd member to leave and to return.
if [ "${1:-}" = --locked ]; then
	hook=$2 host=$3 etcd=${RVOBSERVER_LOCKED_ETCD:-} apiserver=${RVOBSERVER_LOCKED_APISERVER:-}
	[ -z "$apiserver" ] || step stop apiserver
	if [ -n "$etcd" ]; then
		# Stopping the replica has taken time.
		[ -z "$apiserver" ] || rvobserver check latest --tier etcd --stopping "$etcd" --hash=false --quorum all --timeout "$TIMEOUT"
		step stop etcd
		step start etcd
	fi
	[ -z "$apiserver" ] || step start apiserver
	exit
fi

# parse sets host, and etcd and apiserver to the URLs that are given.
parse() {
	host=${1%%,*} etcd='' apiserver='' rest=${1#"${1%%,*}"}
	case $host in '' | -* | *=*) usage "$1: want a host first" ;; esac
	while [ -n "$rest" ]; do
		rest=${rest#,} part=${rest%%,*} rest=${rest#"$part"}
		case $etcd,$apiserver,$part in
		,*,etcd=?*) etcd=${part#*=} ;;
		*,,apiserver=?*) apiserver=${part#*=} ;;
		*) usage "$1: want etcd=URL and apiserver=URL, each at most once" ;;
		esac
	done
}

case ${COMPARE:-yes} in yes) hash=true ;; no) hash=false ;; *) usage "COMPARE is yes or no" ;; esac
for seconds in "$TIMEOUT" "$SILENCE"; do
	case $seconds in 0* | *[!0-9]*) usage "TIMEOUT and SILENCE are whole seconds, such as 300" ;; esac
done
[ $# -ge 2 ] || usage "give a hook and at least one host"
hook=$1 finished=''
shift
for program in "$hook" rvobserver; do
	command -v "$program" >/dev/null || usage "$program: no such program"
done
for node; do parse "$node"; done

trap 'echo "== HALTED at $host; nothing more is stopped or started. Finished:${finished:- none}" >&2' EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
for node; do
	parse "$node"
	rvobserver lock "${etcd:-${apiserver:-$host}}" ${etcd:+${apiserver:+"$apiserver"}} --timeout "$TIMEOUT" --hash=$hash \
		-- /bin/sh "$0" --locked "$hook" "$host"
	finished="$finished $host"
done
trap - EXIT
echo "== restarted:$finished"
