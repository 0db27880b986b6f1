#!/bin/sh
# A hook of rolling-restart.sh for kubeadm's static pods, which run while their manifest is in the kubelet's folder.
# To change a flag or an image, edit the parked manifest before the start.
set -eu
action=$1 tier=$2 host=$3

case $tier in
etcd) manifest=etcd.yaml ;;
apiserver) manifest=kube-apiserver.yaml ;;
esac
live=/etc/kubernetes/manifests/$manifest parked=/etc/kubernetes/$manifest.parked
case $action in
stop) ssh -n "$host" sudo mv "$live" "$parked" ;;
start) ssh -n "$host" sudo mv "$parked" "$live" ;;
esac
