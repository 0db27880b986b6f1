#!/bin/sh
# Installs one version of kube-apiserver and kubectl from conda-forge under .tools/, unless it is there
# already. Given a folder, it links both programs into it. Run it from the top of the checkout.
set -eu

version=${1:?usage: hack/install-kubernetes.sh VERSION [FOLDER]}
prefix=$PWD/.tools/kubernetes-$version

if [ ! -x "$prefix/bin/kube-apiserver" ] || [ ! -x "$prefix/bin/kubectl" ]; then
	if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
		echo "Installing kube-apiserver and kubectl needs micromamba, mamba or conda, and none is on PATH." >&2
		echo "Install one of them, or set KUBEBUILDER_ASSETS to a folder that has both programs." >&2
		exit 1
	fi
	rm -rf "$prefix" # An interrupted install leaves a folder that the installer refuses.
	"$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
		"kubernetes-server=$version" "kubernetes-client=$version"
fi

if [ $# -gt 1 ]; then
	mkdir -p "$2"
	ln -sf "$prefix/bin/kube-apiserver" "$prefix/bin/kubectl" "$2/"
fi
echo "kube-apiserver and kubectl $version are in ${2:-$prefix/bin}"
