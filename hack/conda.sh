#!/bin/sh
# Installs packages from conda-forge into a folder, unless that has the programs already.
set -eu

prefix=${1:?usage: hack/conda.sh FOLDER PROGRAMS PACKAGE...} programs=$2
shift 2
case $prefix in /*) ;; *) prefix=$PWD/$prefix ;; esac

missing=''
for program in $programs; do
	[ -x "$prefix/bin/$program" ] || missing=yes
done
[ -n "$missing" ] || exit 0

if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
	echo "Installing $programs needs micromamba, mamba or conda, and none is on PATH." >&2
	echo "Install one of them, or set KUBEBUILDER_ASSETS to a folder that has the programs." >&2
	exit 1
fi
rm -rf "$prefix" # An interrupted install leaves a folder that the installer refuses.
"$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
