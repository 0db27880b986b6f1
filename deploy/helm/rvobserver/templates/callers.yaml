{{- $name := include "rvobserver.name" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-caller
  labels: {{- include "rvobserver.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/v1/observe, /v1/status, /openapi.yaml, /]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-scraper
  labels: {{- include "rvobserver.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- if .Values.callers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-caller
  labels: {{- include "rvobserver.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}-caller
subjects: {{- toYaml .Values.callers | nindent 2 }}
{{- end }}
