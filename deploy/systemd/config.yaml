# /etc/rvobserver/config.yaml. Every key is a flag of `rvobserver serve`.
endpoints:
  - https://etcd-0.example:2379
  - https://etcd-1.example:2379
  - https://etcd-2.example:2379
cacert: /etc/rvobserver/etcd-ca.crt
cert: /etc/rvobserver/etcd-client.crt
key: /etc/rvobserver/etcd-client.key

listen: ":8379"
tls-cert-file: /etc/rvobserver/tls.crt
tls-private-key-file: /etc/rvobserver/tls.key
token-auth-file: /etc/rvobserver/tokens.csv
# Raise this, GOMEMLIMIT and the unit's MemoryMax together.
max-waiting: 2000

# To check kube-apiserver too:
# kubeconfig: /etc/rvobserver/kubeconfig
# resource: [configmaps, deployments.apps]
