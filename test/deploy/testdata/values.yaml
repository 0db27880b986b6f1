# Values of the chart, each unlike its default.
image: {repository: "registry.example:5000/rvobserver", tag: v1, pullPolicy: Always}
imagePullSecrets: [{name: registry-login}]
replicas: 3
watchedResources: [services]
onDemandResources: [widgets.example.com]
callers: [{kind: ServiceAccount, name: deployer, namespace: shop}]
tls: {existingSecret: issued}
canary: {enabled: true, interval: 1m30s}
prometheusOperator: {enabled: true, labels: {release: monitoring}}
scrubInterval: 0s
extraArgs: [--min-members=apiserver=3]
extraEnv: [{name: RVOBSERVER_LOG_LEVEL, value: debug}]
resources: {limits: {memory: 2Gi}}
goMemLimit: 1600MiB
# Helm prints a number this large as 2e+06, unless the template says otherwise.
maxWaiting: 2000000
podAnnotations: {note: kept}
podLabels: {team: platform}
priorityClassName: urgent
nodeSelector: {pool: system}
tolerations: [{key: dedicated, operator: Exists}]
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]
