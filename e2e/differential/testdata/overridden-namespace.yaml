# The namespace of the call wins over the item's own.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: overridden-namespace
spec:
  evaluation:
    synchronize: {enabled: true}
  matchConstraints:
    resourceRules:
      - {apiGroups: ["apps"], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}
    objectSelector:
      matchExpressions: [{key: color, operator: In, values: [red, blue]}]
  generate:
    - expression: >-
        generator.Apply(namespaceObject.metadata.name, [{
          "apiVersion": dyn("v1"), "kind": dyn("ConfigMap"),
          "metadata": dyn({"name": string(request.name) + "-settings", "namespace": "default"})
        }])
