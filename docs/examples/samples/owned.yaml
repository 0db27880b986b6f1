apiVersion: v1
kind: ConfigMap
metadata:
  name: sample
  labels: {tier: paid, owner: billing}
