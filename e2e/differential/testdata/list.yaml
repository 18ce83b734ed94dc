# One item that is a whole List.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: list
spec:
  evaluation:
    synchronize: {enabled: true}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
  variables:
    - name: bundles
      expression: resource.List("v1", "configmaps", "trust")
  generate:
    - expression: generator.Apply(object.metadata.name, [variables.bundles])
