apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: rvobserver
  namespace: rvobserver
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rvobserver
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      interval: 15s
      authorization:
        credentials: {name: rvobserver-scraper, key: token}
      tlsConfig:
        serverName: rvobserver.rvobserver.svc
        ca:
          secret: {name: rvobserver-tls, key: ca.crt}
---
# An account of its own keeps Prometheus's more powerful token away from the service.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rvobserver-scraper
  namespace: rvobserver
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: rvobserver-scraper
  namespace: rvobserver
  annotations:
    kubernetes.io/service-account.name: rvobserver-scraper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rvobserver-scraper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rvobserver-scraper}
subjects:
  - {kind: ServiceAccount, name: rvobserver-scraper, namespace: rvobserver}
