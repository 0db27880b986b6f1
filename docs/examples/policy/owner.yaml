apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: paid-needs-owner
spec:
  matchConstraints:
    objectSelector:
      matchLabels: {tier: paid}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}
  validations:
    - expression: has(object.metadata.labels.owner)
      message: a paid ConfigMap needs an owner
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: paid-needs-owner
spec:
  policyName: paid-needs-owner
  validationActions: [Deny]
