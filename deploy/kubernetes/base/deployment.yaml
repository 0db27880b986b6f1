apiVersion: apps/v1
kind: Deployment
metadata:
  name: rvobserver
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: rvobserver
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rvobserver
    spec:
      serviceAccountName: rvobserver
      enableServiceLinks: false
      # Above preStop and --shutdown-timeout together, so that waiting questions get their answers.
      terminationGracePeriodSeconds: 80
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: rvobserver
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rvobserver
          image: rvobserver:dev
          args:
            - serve
            - --listen=:8379
            - --tls-cert-file=/var/run/secrets/rvobserver/tls/tls.crt
            - --tls-private-key-file=/var/run/secrets/rvobserver/tls/tls.key
            - --delegate-auth
            - --configmap=$(POD_NAMESPACE)/rvobserver
            - --shutdown-timeout=60s
            # Raise this, GOMEMLIMIT and the memory limit together.
            - --max-waiting=2000
            # Always watched. The ClusterRole rvobserver-resources must allow each.
            - --resource=configmaps
            - --resource=deployments.apps
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: GOMEMLIMIT
              value: 800MiB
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
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /var/run/secrets/rvobserver/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: rvobserver-tls, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rvobserver
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: rvobserver
