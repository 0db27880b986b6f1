{{- $run := .Release.Name }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: things.{{ $run }}.example.com
spec:
  group: {{ $run }}.example.com
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $run }}
rules:
  - {apiGroups: ["", {{ $run }}.example.com], resources: [configmaps, things], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $run }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $run }}}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ $run }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $run }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps], resourceNames: [{{ $run }}]}
  validations:
    - {expression: "false", message: that name is not allowed by {{ $run }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $run }}
spec:
  policyName: {{ $run }}
  validationActions: [Deny]
