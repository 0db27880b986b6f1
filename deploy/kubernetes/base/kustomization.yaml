# Needs an image and the Secret rvobserver-tls: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rvobserver
labels:
  - pairs:
      app.kubernetes.io/name: rvobserver
resources:
  - namespace.yaml
  - rbac.yaml
  - callers.yaml
  - deployment.yaml
  - service.yaml
transformers:
  - ../kube-system
