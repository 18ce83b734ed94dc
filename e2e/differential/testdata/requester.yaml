# The name depends on who asked, so the wanted set is unknown.
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: requester
spec:
  evaluation:
    synchronize: {enabled: true}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
  generate:
    - expression: >-
        generator.Apply(object.metadata.name, [{
          "apiVersion": dyn("v1"), "kind": dyn("ConfigMap"),
          "metadata": dyn({"name": "groups-" + string(size(request.userInfo.groups))})
        }])
