# A clone lands in the namespace of the call, not in its source's.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: clone
spec:
  evaluation:
    synchronize: {enabled: true}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
    namespaceSelector:
      matchLabels: {app: critical}
  generate:
    - expression: generator.Apply(object.metadata.name, [resource.Get("v1", "secrets", "vault", "pull-token")])
