#!/bin/sh
# Restarts etcd members and kube-apiserver replicas one host at a time, and stops at the first doubt.
# See docs/upgrades.md.
set -eu

usage() {
	cat >&2 <<'USAGE'
usage: rolling-restart.sh HOOK HOST[,etcd=URL][,apiserver=URL]...

HOOK is run as: HOOK stop|start etcd|apiserver HOST
rvobserver must be on PATH, and finds the cluster by RVOBSERVER_* or RVOBSERVER_CONFIG.

  TIMEOUT  seconds that each check or wait may take (default 300)
  SILENCE  seconds without an answer after which a member counts as down (default 5)
  COMPARE  no, to check positions alone and compare no data (default yes)
USAGE
	printf '\n%s\n' "$*" >&2
	exit 2
}

say() { printf '== %s\n' "$*"; }

# parse sets host, etcd and apiserver.
parse() {
	host=${1%%,*} etcd='' apiserver='' rest=${1#*,},
	case $host in '' | -* | *=* | "$1") usage "$1: want a host, then etcd=URL, apiserver=URL or both" ;; esac
	while [ -n "$rest" ]; do
		case $etcd,$apiserver,${rest%%,*} in
		,*,etcd=?*) etcd=${rest%%,*} etcd=${etcd#*=} ;;
		*,,apiserver=?*) apiserver=${rest%%,*} apiserver=${apiserver#*=} ;;
		*) usage "$1: want etcd=URL and apiserver=URL, each at most once" ;;
		esac
		rest=${rest#*,}
	done
}

# The flags beat any quorum or timeout in the settings.
check() { rvobserver check latest --quorum all --timeout "$TIMEOUT" --hash="$hash" "$@"; }

# probe TIER URL SECONDS asks that member alone. Exit 0 or 1 is an answer from it, and 3 is none.
probe() {
	case $1 in
	etcd) set -- --tier etcd --endpoints "$2" --discover=false --timeout "$3" ;;
	apiserver) set -- --tier apiserver --apiservers "$2" --timeout "$3" ;;
	esac
	rvobserver check 1 --expect reached --quorum 1 "$@"
}

# A hook may return before its work is done, or do nothing, so stop and start go by the member itself.
stop() {
	# Silence proves nothing unless the same probe passed before.
	say "$host: does $1 answer at $2?"
	probe "$1" "$2" "$TIMEOUT"
	say "$host: stopping $1"
	stopped="$1${stopped:+ and }$stopped"
	"$hook" stop "$1" "$host"
	deadline=$(($(date +%s) + TIMEOUT))
	while :; do
		status=0
		probe "$1" "$2" "$SILENCE" >/dev/null || status=$?
		case $status in
		3) break ;;
		0 | 1) ;;
		*) exit "$status" ;;
		esac
		if [ "$(date +%s)" -ge "$deadline" ]; then
			echo "$1 still answers at $2 after $TIMEOUT s: did the hook stop another member?" >&2
			exit 1
		fi
		sleep 1
	done
}

start() {
	say "$host: $1 is down; starting it"
	"$hook" start "$1" "$host"
	probe "$1" "$2" "$TIMEOUT"
}

restart() {
	say "$host: is it safe to stop?"
	check ${etcd:+--stopping "$etcd"} ${apiserver:+--stopping "$apiserver"}
	# A replica needs its etcd member to leave and to return in order.
	if [ -n "$apiserver" ]; then
		stop apiserver "$apiserver"
	fi
	if [ -n "$apiserver" ] && [ -n "$etcd" ]; then
		say "$host: is it still safe to stop etcd?"
		check --tier etcd --stopping "$etcd"
	fi
	if [ -n "$etcd" ]; then
		stop etcd "$etcd"
		start etcd "$etcd"
		stopped=${apiserver:+apiserver}
	fi
	if [ -n "$apiserver" ]; then
		start apiserver "$apiserver"
		stopped=''
	fi
	say "$host: is every member current again?"
	check
}

halted() {
	echo "== HALTED at $host; nothing more is stopped or started.${stopped:+ Still down there, perhaps: $stopped.} Finished:${finished:- none}" >&2
}

TIMEOUT=${TIMEOUT:-300} SILENCE=${SILENCE:-5} COMPARE=${COMPARE:-yes}
case $COMPARE in yes) hash=true ;; no) hash=false ;; *) usage "COMPARE is yes or no" ;; esac
for seconds in "$TIMEOUT" "$SILENCE"; do
	case $seconds in 0* | *[!0-9]*) usage "TIMEOUT and SILENCE are whole seconds, such as 300" ;; esac
done
[ $# -ge 2 ] || usage "give a hook and at least one host"
hook=$1
shift
for program in "$hook" rvobserver; do
	command -v "$program" >/dev/null || usage "$program: no such program"
done
for node; do
	parse "$node"
done

stopped='' finished=''
trap halted EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
for node; do
	parse "$node"
	restart
	finished="$finished $host"
done
trap - EXIT
say "restarted:$finished"
