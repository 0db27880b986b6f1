object:
  apiVersion: v1
  kind: ConfigMap
  metadata:
    creationTimestamp: "2026-12-25T13:46:22Z"
    name: w
    namespace: default
    resourceVersion: "67"
    uid: bb0a697d-c0b1-465c-b5a2-7c6dfffd93da
type: ADDED
---
object:
  apiVersion: v1
  kind: ConfigMap
  metadata:
    creationTimestamp: "2026-12-25T13:46:22Z"
    labels:
      a: b
    name: w
    namespace: default
    resourceVersion: "68"
    uid: bb0a697d-c0b1-465c-b5a2-7c6dfffd93da
type: MODIFIED
---
object:
  apiVersion: v1
  kind: ConfigMap
  metadata:
    creationTimestamp: "2026-12-25T13:46:22Z"
    labels:
      a: b
    name: w
    namespace: default
    resourceVersion: "69"
    uid: bb0a697d-c0b1-465c-b5a2-7c6dfffd93da
type: DELETED
