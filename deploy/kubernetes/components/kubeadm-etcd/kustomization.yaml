# Adds the etcd tier. kubeadm's keys are root-only files on the control-plane hosts, so the pod gets a
# certificate of its own from the Secret rvobserver-etcd: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
