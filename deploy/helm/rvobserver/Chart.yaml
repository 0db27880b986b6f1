apiVersion: v2
name: rvobserver
description: Tells whether a write has reached every etcd member and kube-apiserver replica
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.30.0-0"
