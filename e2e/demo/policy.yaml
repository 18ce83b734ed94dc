# Namespaces that opt in get a RoleBinding for the support team.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: support-access
spec:
  evaluation:
    synchronize:
      enabled: true
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces]
  matchConditions:
    - name: opted-in
      expression: object.metadata.labels['support'] == 'on'
  generate:
    - expression: |
        generator.Apply(object.metadata.name, [{
          'apiVersion': dyn('rbac.authorization.k8s.io/v1'),
          'kind': dyn('RoleBinding'),
          'metadata': dyn({'name': 'support'}),
          'roleRef': dyn({'apiGroup': 'rbac.authorization.k8s.io', 'kind': 'ClusterRole', 'name': 'view'}),
          'subjects': dyn([{'apiGroup': 'rbac.authorization.k8s.io', 'kind': 'Group', 'name': 'support'}])
        }])
