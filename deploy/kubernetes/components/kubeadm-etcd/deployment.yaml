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
            - name: RVOBSERVER_ENDPOINTS
              valueFrom:
                secretKeyRef: {name: rvobserver-etcd, key: endpoints}
            - name: RVOBSERVER_CACERT
              value: /var/run/secrets/rvobserver/etcd/ca.crt
            - name: RVOBSERVER_CERT
              value: /var/run/secrets/rvobserver/etcd/tls.crt
            - name: RVOBSERVER_KEY
              value: /var/run/secrets/rvobserver/etcd/tls.key
          volumeMounts:
            - {name: etcd, mountPath: /var/run/secrets/rvobserver/etcd, readOnly: true}
      volumes:
        - name: etcd
          secret: {secretName: rvobserver-etcd, defaultMode: 0440}
