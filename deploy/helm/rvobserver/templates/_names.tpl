{{/* The name of the Service and the start of every other name. A Service's may have 63 characters. */}}
{{- define "rvobserver.name" -}}
{{- $name := ternary .Release.Name (printf "%s-rvobserver" .Release.Name) (contains "rvobserver" .Release.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "rvobserver.host" -}}
{{ include "rvobserver.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "rvobserver.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "rvobserver.name" .)) }}
{{- end }}

{{- define "rvobserver.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}

{{- define "rvobserver.selector" -}}
app.kubernetes.io/name: rvobserver
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rvobserver.labels" -}}
{{ include "rvobserver.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}
