apiVersion: v1
kind: ServiceAccount
metadata:
  name: rvobserver
  # Spelled out so that an overlay's namespace reaches the bindings too.
  namespace: rvobserver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rvobserver
rules:
  # Find the replicas, and with list where one was that has left.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get, list]
  # Tell replicas apart behind a load balancer, by when each started, and learn which etcd members each uses.
  - nonResourceURLs: [/metrics/slis, /flagz]
    verbs: [get]
  # Find the host of a replica that has left, and expect one on each Node of the control plane.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # Tell a replica of another cluster by the uid of kube-system, and see whether an object's namespace is being deleted.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # --delegate-auth.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rvobserver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rvobserver}
subjects:
  - {kind: ServiceAccount, name: rvobserver, namespace: rvobserver}
---
# Count the replicas by their Leases, and without --resource measure their lag on those. It is bound in kube-system alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rvobserver-leases
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
  # For questions about stopping: who holds the lock, and what the control plane's mirror pods show.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [rvobserver-lock]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rvobserver-leases
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rvobserver-leases}
subjects:
  - {kind: ServiceAccount, name: rvobserver, namespace: rvobserver}
---
# What callers may ask about. The service reads metadata alone, but these verbs permit reading whole objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rvobserver-resources
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rvobserver-resources
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rvobserver-resources}
subjects:
  - {kind: ServiceAccount, name: rvobserver, namespace: rvobserver}
---
# --configmap, whatever the role above becomes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rvobserver-settings
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [rvobserver]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rvobserver-settings
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rvobserver-settings}
subjects:
  - {kind: ServiceAccount, name: rvobserver, namespace: rvobserver}
