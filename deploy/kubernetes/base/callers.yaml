# Nobody is bound to these. Each takes a ClusterRoleBinding: a RoleBinding cannot grant a URL.
# To ask about an object, a caller also needs get on it, from a role of its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rvobserver-caller
rules:
  - nonResourceURLs: [/v1/observe, /v1/status, /openapi.yaml, /]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rvobserver-scraper
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
