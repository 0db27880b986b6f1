apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  tea: "3"
---
# A hook, which is gone by the time that helm returns.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-migration
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-delete-policy: hook-succeeded
