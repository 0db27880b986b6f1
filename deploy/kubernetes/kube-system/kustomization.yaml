# A transformer. List it in any kustomization that sets a namespace, which would move the right to the Leases.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - transformer.yaml
