# Kubernetes copies a Service's labels to its endpoints, which no trigger wants.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: service
spec:
  evaluation:
    synchronize: {enabled: true}
  matchConstraints:
    resourceRules:
      - {apiGroups: ["apps"], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}
  generate:
    - expression: >-
        generator.Apply(object.metadata.namespace, [{
          "apiVersion": dyn("v1"), "kind": dyn("Service"), "metadata": dyn({"name": object.metadata.name}),
          "spec": dyn({"clusterIP": dyn("None"), "selector": dyn(object.spec.selector.matchLabels)})
        }])
