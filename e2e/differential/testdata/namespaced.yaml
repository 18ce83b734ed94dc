# A tenant's policy names no namespace.
apiVersion: policies.kyverno.io/v1
kind: NamespacedGeneratingPolicy
metadata:
  name: namespaced
  namespace: tenant
spec:
  evaluation:
    synchronize: {enabled: true}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [serviceaccounts]}
  generate:
    - expression: >-
        generator.Apply([{"apiVersion": dyn("v1"), "kind": dyn("Secret"), "metadata": dyn({"name": string(object.metadata.name) + "-key"})}])
