# The namespace of the call does not apply to a cluster-scoped kind.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: cluster-scoped
spec:
  evaluation:
    synchronize: {enabled: true}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [serviceaccounts]}
  generate:
    - expression: >-
        generator.Apply(object.metadata.namespace, [{
          "apiVersion": dyn("rbac.authorization.k8s.io/v1"), "kind": dyn("ClusterRole"),
          "metadata": dyn({"name": "account:" + string(object.metadata.name)})
        }])
