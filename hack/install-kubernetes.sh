#!/bin/sh
# Installs one version of kube-apiserver, kubectl and kubeadm from conda-forge under .tools/, unless it is there
# already. Given a folder, it links the programs into it. Run it from the top of the checkout.
set -eu

version=${1:?usage: hack/install-kubernetes.sh VERSION [FOLDER]}
prefix=$PWD/.tools/kubernetes-$version

# kubeadm is in kubernetes-node, which kubernetes-server depends on in any case.
hack/conda.sh "$prefix" 'kube-apiserver kubectl kubeadm' "kubernetes-server=$version" "kubernetes-client=$version" "kubernetes-node=$version"

if [ $# -gt 1 ]; then
	mkdir -p "$2"
	ln -sf "$prefix/bin/kube-apiserver" "$prefix/bin/kubectl" "$prefix/bin/kubeadm" "$2/"
fi
echo "kube-apiserver, kubectl and kubeadm $version are in ${2:-$prefix/bin}"
