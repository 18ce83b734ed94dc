# Stands in for the webhook protect-generation-labels.kyverno.svc of Kyverno 1.19.2 and 1.20.
# It is written from a description of that webhook, which was never run here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: e2e-protect-generation-labels
spec:
  failurePolicy: Fail
  matchConstraints:
    # A selector matches if the old or the new object does.
    objectSelector:
      matchExpressions: [{key: generate.kyverno.io/policy-name, operator: Exists}]
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE]}]
  matchConditions:
    - name: not-kyverno
      expression: >-
        !(request.userInfo.username in [
          'system:serviceaccount:kyverno:kyverno-admission-controller',
          'system:serviceaccount:kyverno:kyverno-background-controller'])
  variables:
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
    - name: after
      expression: object.metadata.?labels.orValue({})
    - name: guarded
      expression: >-
        (variables.before.map(key, string(key)) + variables.after.map(key, string(key))).filter(key,
          key == 'app.kubernetes.io/managed-by' ||
          key.startsWith('generate.kyverno.io/') && key != 'generate.kyverno.io/clone-source')
  validations:
    - expression: >-
        variables.guarded.all(key,
          key in variables.before && key in variables.after && variables.before[key] == variables.after[key])
      message: Kyverno generate labels can only be set by Kyverno
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: e2e-protect-generation-labels
spec:
  policyName: e2e-protect-generation-labels
  validationActions: [Deny]
