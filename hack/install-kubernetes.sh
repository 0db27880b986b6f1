#!/bin/sh
# Installs one version of kube-apiserver and kubectl from conda-forge under .tools/, unless it is there
# already. Given a folder, it links both programs into it. Run it from the top of the checkout.
set -eu

version=${1:?usage: hack/install-kubernetes.sh VERSION [FOLDER]}
prefix=$PWD/.tools/kubernetes-$version

hack/conda.sh "$prefix" 'kube-apiserver kubectl' "kubernetes-server=$version" "kubernetes-client=$version"

if [ $# -gt 1 ]; then
	mkdir -p "$2"
	ln -sf "$prefix/bin/kube-apiserver" "$prefix/bin/kubectl" "$2/"
fi
echo "kube-apiserver and kubectl $version are in ${2:-$prefix/bin}"
