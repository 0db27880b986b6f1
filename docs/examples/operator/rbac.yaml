apiVersion: v1
kind: ServiceAccount
metadata:
  name: widget-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: widget-operator
rules:
  - apiGroups: [shop.example.com]
    resources: [widgets]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: widget-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: widget-operator}
subjects:
  - {kind: ServiceAccount, name: widget-operator, namespace: shop}
