# The label "contractors" of a namespace names the role that they get there.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: contractor-access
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
    - name: has-a-role
      expression: "'contractors' in object.metadata.labels"
  generate:
    - expression: |
        generator.Apply(object.metadata.name, [{
          'apiVersion': dyn('rbac.authorization.k8s.io/v1'),
          'kind': dyn('RoleBinding'),
          'metadata': dyn({'name': 'contractors'}),
          'roleRef': dyn({'kind': 'ClusterRole', 'name': string(object.metadata.labels.contractors)}),
          'subjects': dyn([{'kind': 'Group', 'name': 'contractors'}])
        }])
