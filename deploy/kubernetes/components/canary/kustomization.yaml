# Has each replica create a Lease in its own namespace every 30 s, gate it and delete it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
patches:
  - path: deployment.yaml
