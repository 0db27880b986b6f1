# The defaults give the same objects as deploy/kubernetes/base, and a serving certificate.

# No image is published: `make image` builds one.
image:
  repository: rvobserver
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  # Empty means Kubernetes' default.
  pullPolicy: ""
# Such as [{name: registry-login}].
imagePullSecrets: []

replicas: 2

# What callers may ask about, each as PLURAL or PLURAL.GROUP. The service gets the right to read
# these in every namespace. It monitors the first list all the time, and the second only when asked.
watchedResources: [configmaps, deployments.apps]
onDemandResources: []

# Who may use the gate, the status and the page. To ask about an object, each also needs get on it. Such as:
#   - {kind: ServiceAccount, name: deployer, namespace: shop}
#   - {kind: Group, name: platform}
callers: []

tls:
  # A Secret with tls.crt and tls.key, and ca.crt for prometheusOperator. If empty, the chart makes a
  # certificate and keeps it across upgrades. `helm template` cannot see the last one, and makes another.
  existingSecret: ""
  # More DNS names and IP addresses for the chart's certificate. A change replaces it and its CA.
  extraHosts: []

etcd:
  # A Secret with endpoints, ca.crt, tls.crt and tls.key. Naming one adds the etcd tier.
  existingSecret: ""

# Each replica creates a Lease in its own namespace, gates it and deletes it.
canary:
  enabled: false
  interval: 30s

# A ServiceMonitor, an account that may only scrape, and a PrometheusRule with the alerts.
prometheusOperator:
  enabled: false
  # The labels by which your Prometheus selects them.
  labels: {}

# How often to compare all that the members hold. 0s means never.
scrubInterval: 1h
# More flags of `rvobserver serve`, such as --max-lag=10s.
extraArgs: []
# More variables, as in a container's env.
extraEnv: []

# Raise the memory limit, goMemLimit and maxWaiting together.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}
goMemLimit: 800MiB
maxWaiting: 2000

# Run as user and group 65532. Set it to false on OpenShift, which assigns the ids itself.
fixedIDs: true

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
