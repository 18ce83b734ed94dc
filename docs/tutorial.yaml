# The policy of tutorial.md, and the right that Kyverno needs to bind its two roles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kyverno-binds-contractors
  labels: {rbac.kyverno.io/aggregate-to-background-controller: "true"}
rules:
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [admin, view], verbs: [bind]}
---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: contractors}
spec:
  evaluation: {synchronize: {enabled: true}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE]}]
    objectSelector: {matchExpressions: [{key: contractors, operator: Exists}]}
  generate:
    - template:
        interpolate: cel
        value: |
          apiVersion: rbac.authorization.k8s.io/v1
          kind: RoleBinding
          metadata:
            name: contractors
            namespace: (( object.metadata.name ))
          subjects: [{kind: Group, name: contractors}]
          roleRef:
            kind: ClusterRole
            name: (( object.metadata.labels.contractors ))
