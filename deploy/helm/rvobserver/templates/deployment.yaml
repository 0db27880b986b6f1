{{- $name := include "rvobserver.name" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rvobserver.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas | int64 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "rvobserver.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "rvobserver.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      # Above preStop and --shutdown-timeout together, so that waiting questions get their answers.
      terminationGracePeriodSeconds: 80
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "rvobserver.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        {{- if ne (toString .Values.fixedIDs) "false" }}
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rvobserver
          image: {{ include "rvobserver.image" . | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args:
            - serve
            - --listen=:8379
            - --tls-cert-file=/var/run/secrets/rvobserver/tls/tls.crt
            - --tls-private-key-file=/var/run/secrets/rvobserver/tls/tls.key
            - --delegate-auth
            - --configmap=$(POD_NAMESPACE)/{{ $name }}
            - --shutdown-timeout=60s
            - --max-waiting={{ .Values.maxWaiting | int64 }}
            {{- if ne .Values.scrubInterval "1h" }}
            - --scrub-interval={{ .Values.scrubInterval }}
            {{- end }}
            {{- range .Values.watchedResources }}
            - --resource={{ . }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: GOMEMLIMIT
              value: {{ .Values.goMemLimit }}
            {{- with .Values.etcd.existingSecret }}
            - name: RVOBSERVER_ENDPOINTS
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: endpoints
            - name: RVOBSERVER_CACERT
              value: /var/run/secrets/rvobserver/etcd/ca.crt
            - name: RVOBSERVER_CERT
              value: /var/run/secrets/rvobserver/etcd/tls.crt
            - name: RVOBSERVER_KEY
              value: /var/run/secrets/rvobserver/etcd/tls.key
            {{- end }}
            {{- if .Values.canary.enabled }}
            - name: RVOBSERVER_CANARY_INTERVAL
              value: {{ .Values.canary.interval }}
            - name: RVOBSERVER_CANARY_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: https, containerPort: 8379}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /livez}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # An idle service exits at once on SIGTERM, before the Service stops sending it callers.
            preStop:
              sleep: {seconds: 5}
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /var/run/secrets/rvobserver/tls, readOnly: true}
            {{- if .Values.etcd.existingSecret }}
            - {name: etcd, mountPath: /var/run/secrets/rvobserver/etcd, readOnly: true}
            {{- end }}
      volumes:
        - name: tls
          secret:
            secretName: {{ include "rvobserver.tlsSecret" . | quote }}
            defaultMode: 0440
        {{- with .Values.etcd.existingSecret }}
        - name: etcd
          secret:
            secretName: {{ quote . }}
            defaultMode: 0440
        {{- end }}
