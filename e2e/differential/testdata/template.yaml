# Several documents in one template, with a computed name.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: template
spec:
  evaluation:
    synchronize: {enabled: true}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
  variables:
    - {name: team, expression: object.metadata.name}
  generate:
    - template:
        interpolate: cel
        value: |
          apiVersion: v1
          kind: ServiceAccount
          metadata:
            name: (( variables.team + "-deployer" ))
            namespace: (( variables.team ))
          ---
          apiVersion: v1
          kind: LimitRange
          metadata:
            name: ceiling
            namespace: (( variables.team ))
          spec:
            limits: [{type: Container, max: {memory: 1Gi}}]
