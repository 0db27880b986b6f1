apiVersion: builtin
kind: PatchTransformer
metadata:
  name: rvobserver-leases
target: {kind: RoleBinding, name: rvobserver-leases}
patch: |
  - {op: replace, path: /metadata/namespace, value: kube-system}
---
# kustomize does not follow an account into a binding of another namespace.
apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: rvobserver-leases
replacements:
  - source: {kind: ServiceAccount, name: rvobserver, fieldPath: metadata.namespace}
    targets: [{select: {kind: RoleBinding, name: rvobserver-leases}, fieldPaths: [subjects.0.namespace]}]
  - source: {kind: ServiceAccount, name: rvobserver, fieldPath: metadata.name}
    targets: [{select: {kind: RoleBinding, name: rvobserver-leases}, fieldPaths: [subjects.0.name]}]
