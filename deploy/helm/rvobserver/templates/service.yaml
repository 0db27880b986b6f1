{{- $name := include "rvobserver.name" . -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rvobserver.labels" . | nindent 4 }}
spec:
  selector: {{- include "rvobserver.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https, appProtocol: https}
