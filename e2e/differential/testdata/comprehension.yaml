# Calls inside a comprehension, on a list that another one builds.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: comprehension
spec:
  evaluation:
    synchronize: {enabled: true}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}
  variables:
    - name: targets
      expression: object.data.namespaces.split(',').filter(n, !n.endsWith('-2'))
  generate:
    - expression: >-
        variables.targets.all(target, generator.Apply(target, ['reader', 'writer'].map(role,
          {"apiVersion": dyn("v1"), "kind": dyn("ServiceAccount"), "metadata": dyn({"name": role})})))
