#!/bin/sh
# Puts what the hosts of `make e2e` run under .tools/, and installs nothing on this machine. Run it from the top of the
# checkout, with the Kubernetes releases wanted.
set -eu

tools=$PWD/.tools/e2e
mkdir -p "$tools/bin"
for version; do
	hack/install-kubernetes.sh "$version"
done

if [ ! -d "$tools/debian" ]; then
	stage=$(mktemp -d "$tools/stage.XXXXXX")
	trap 'rm -rf "$stage"' EXIT
	(cd "$stage" && apt-get download -qq containerd runc containernetworking-plugins)
	for package in "$stage"/*.deb; do
		dpkg-deb --extract "$package" "$stage/files"
	done
	mv "$stage/files" "$tools/debian"
fi

for minor in 3.5 3.6; do
	go build -C "hack/etcd/$minor" -buildvcs=false -o "$PWD/.tools/etcd-$minor/etcd" go.etcd.io/etcd/server/v3
done
go build -C hack/etcdutl -buildvcs=false -o "$tools/bin/etcdutl" tool
go build -buildvcs=false -tags e2e -o "$tools/bin/standin" ./test/e2e/standin
ln -sf standin "$tools/bin/ssh"
ln -sf standin "$tools/bin/sshd"
