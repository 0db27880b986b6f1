#!/bin/sh
# A hook of rolling-restart.sh for members that are systemd units. To upgrade, install the new release before the start.
set -eu
action=$1 tier=$2 host=$3

case $tier in
etcd) unit=etcd ;;
apiserver) unit=kube-apiserver ;;
esac
ssh -n "$host" sudo systemctl "$action" "$unit"
