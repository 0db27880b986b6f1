{{- if .Values.prometheusOperator.enabled -}}
{{- $name := include "rvobserver.name" . -}}
{{- $labels := merge (include "rvobserver.labels" . | fromYaml) (.Values.prometheusOperator.labels | default dict) -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rvobserver.selector" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      interval: 15s
      authorization:
        credentials:
          name: {{ $name }}-scraper
          key: token
      tlsConfig:
        serverName: {{ include "rvobserver.host" . }}
        ca:
          secret:
            name: {{ include "rvobserver.tlsSecret" . | quote }}
            key: ca.crt
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
---
# An account of its own keeps Prometheus's more powerful token away from the service.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-scraper
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rvobserver.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $name }}-scraper
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rvobserver.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}-scraper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-scraper
  labels: {{- include "rvobserver.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}-scraper
subjects:
  - kind: ServiceAccount
    name: {{ $name }}-scraper
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
