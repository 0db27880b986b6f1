#!/bin/sh
# Builds a static binary for each platform, packs each with the README, and writes checksums.txt.
# The binary is also there as kubectl-rvobserver, the name of a kubectl plugin. `make dist` runs it.
set -eu

if [ $# -lt 4 ]; then
	echo "usage: hack/dist.sh FOLDER VERSION LDFLAGS OS/ARCH..." >&2
	exit 2
fi
out=$1 version=$2 ldflags=$3
shift 3

known=$(go tool dist list)
for platform; do
	if ! echo "$known" | grep -qxF "$platform"; then
		echo "$platform is not a platform: write OS/ARCH, such as linux/amd64, with spaces between several" >&2
		exit 2
	fi
done

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out"
rm -f "$out"/rvobserver_*.tar.gz "$out/checksums.txt"

for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=rvobserver_$(echo "$version" | tr / -)_${os}_$arch
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w $ldflags" -o "$stage/$name/rvobserver" ./cmd/rvobserver
	cp README.md "$stage/$name/"
	[ ! -f LICENSE ] || cp LICENSE "$stage/$name/"
	# A hard link takes no room and, unlike a symbolic one, can be moved. It goes last, since
	# only the first name of a file can be extracted alone.
	(cd "$stage" && printf '%s\n' "$name" "$name"/* "$name/kubectl-rvobserver") >"$stage/files"
	ln "$stage/$name/rvobserver" "$stage/$name/kubectl-rvobserver"
	tar -czf "$out/$name.tar.gz" -C "$stage" --no-recursion -T "$stage/files"
	echo "$out/$name.tar.gz"
done

cd "$out"
if command -v sha256sum >/dev/null; then
	sha256sum rvobserver_*.tar.gz
else
	shasum -a 256 rvobserver_*.tar.gz
fi >checksums.txt
echo "$out/checksums.txt"
