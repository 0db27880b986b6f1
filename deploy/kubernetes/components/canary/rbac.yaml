apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rvobserver-canary
  namespace: rvobserver
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, delete, get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rvobserver-canary
  namespace: rvobserver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rvobserver-canary}
subjects:
  - {kind: ServiceAccount, name: rvobserver, namespace: rvobserver}
