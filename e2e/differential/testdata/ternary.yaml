# Only the branch that is taken generates.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: ternary
spec:
  evaluation:
    synchronize: {enabled: true}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
  variables:
    - name: red
      expression: object.metadata.labels['color'] == 'red'
  generate:
    - expression: >-
        variables.red
          ? generator.Apply(object.metadata.name, [{"apiVersion": dyn("v1"), "kind": dyn("ConfigMap"), "metadata": dyn({"name": "taken"})}])
          : generator.Apply(object.metadata.name, [{"apiVersion": dyn("v1"), "kind": dyn("Secret"), "metadata": dyn({"name": "not-taken"})}])
    - expression: >-
        variables.red ||
        generator.Apply(object.metadata.name, [{"apiVersion": dyn("v1"), "kind": dyn("ConfigMap"), "metadata": dyn({"name": "cut-short"})}])
