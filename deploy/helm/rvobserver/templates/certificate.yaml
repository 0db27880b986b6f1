{{- if not .Values.tls.existingSecret -}}
{{- $name := include "rvobserver.name" . -}}
{{- $host := include "rvobserver.host" . -}}
{{- /* localhost is for kubectl port-forward. */ -}}
{{- $hosts := list $name (trimSuffix ".svc" $host) $host (printf "%s.cluster.local" $host) "localhost" "127.0.0.1" -}}
{{- $hosts = concat $hosts .Values.tls.extraHosts | uniq | sortAlpha -}}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}-tls
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rvobserver.labels" . | nindent 4 }}
  annotations:
    rvobserver/hosts: {{ join "," $hosts | quote }}
data:
  {{- /* Callers trust the CA, so it stays for as long as the certificate names the right hosts. */}}
  {{- $old := lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name) }}
  {{- if eq (dig "metadata" "annotations" "rvobserver/hosts" "" $old) (join "," $hosts) }}
  {{- toYaml $old.data | nindent 2 }}
  {{- else }}
  {{- $addresses := list }}
  {{- $names := list }}
  {{- range $hosts }}
  {{- if regexMatch "^[0-9.]+$|:" . }}
  {{- $addresses = append $addresses . }}
  {{- else }}
  {{- $names = append $names . }}
  {{- end }}
  {{- end }}
  {{- /* Nothing renews it, so it lasts ten years. The CA's key is not kept. */}}
  {{- $ca := genCA "rvobserver CA" 3650 }}
  {{- $certificate := genSignedCert $name $addresses $names 3650 $ca }}
  ca.crt: {{ $ca.Cert | b64enc }}
  tls.crt: {{ $certificate.Cert | b64enc }}
  tls.key: {{ $certificate.Key | b64enc }}
  {{- end }}
{{- end }}
