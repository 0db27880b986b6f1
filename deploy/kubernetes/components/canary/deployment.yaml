apiVersion: apps/v1
kind: Deployment
metadata:
  name: rvobserver
spec:
  template:
    spec:
      containers:
        - name: rvobserver
          env:
            - name: RVOBSERVER_CANARY_INTERVAL
              value: 30s
            - name: RVOBSERVER_CANARY_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
