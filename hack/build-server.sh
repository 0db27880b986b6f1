#!/usr/bin/env bash
# Builds the server that a module under hack/ pins, and prints the program's path. Run it from the top of the checkout:
#   hack/build-server.sh kubernetes/1.37
#   hack/build-server.sh kine
# Each takes many minutes, so a program that is under .tools/ already is not built again.
set -euo pipefail

folder=hack/${1:?usage: hack/build-server.sh kubernetes/MINOR | kine}
if [ ! -f "$folder/go.mod" ]; then
	echo "There is no module in $folder; kube-apiserver can be built from:" hack/kubernetes/* >&2
	exit 2
fi

pinned() { go list -C "$folder" -m -f '{{.Version}}' "$1"; }

case $1 in
kubernetes/*)
	version=$(pinned k8s.io/kubernetes)
	program=$PWD/.tools/kubernetes-${version#v}/bin/kube-apiserver
	# The server decides from its own version which APIs and features it has.
	stamp=k8s.io/component-base/version
	stamps="-X $stamp.gitVersion=$version -X $stamp.gitMajor=1 -X $stamp.gitMinor=${1#*.}"
	;;
kine)
	version=$(pinned github.com/k3s-io/kine)
	program=$PWD/.tools/kine-${version#v}/bin/kine
	stamps="-X github.com/k3s-io/kine/pkg/version.Version=$version"
	;;
*)
	echo "$1 is neither kubernetes/MINOR nor kine" >&2
	exit 2
	;;
esac

if [ ! -x "$program" ]; then
	echo "Building $program, once." >&2
	CGO_ENABLED=0 go build -C "$folder" -buildvcs=false -gcflags=all=-dwarf=false -ldflags "-s -w $stamps" -o "$program" tool
fi
echo "$program"
