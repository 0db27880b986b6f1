apiVersion: v1
kind: Service
metadata:
  name: rvobserver
spec:
  selector:
    app.kubernetes.io/name: rvobserver
  ports:
    - {name: https, port: 443, targetPort: https, appProtocol: https}
