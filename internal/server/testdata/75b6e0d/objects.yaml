apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: "2026-12-29T00:21:34Z"
  labels:
    kubernetes.io/metadata.name: by-command-a
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: e2e.test
    operation: Update
    time: "2026-12-29T00:21:34Z"
  name: by-command-a
  resourceVersion: "533"
  uid: 3519b1ce-f670-4b96-9997-4e613aeabfd7
spec:
  finalizers:
  - kubernetes
status:
  phase: Active

---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: "2026-12-29T00:21:34Z"
  labels:
    kubernetes.io/metadata.name: by-annotation-a
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: e2e.test
    operation: Update
    time: "2026-12-29T00:21:34Z"
  name: by-annotation-a
  resourceVersion: "535"
  uid: b28e88f2-0492-4d2d-b853-686d6c0889ed
spec:
  finalizers:
  - kubernetes
status:
  phase: Active

---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: "2026-12-29T00:21:34Z"
  labels:
    kubernetes.io/metadata.name: to-confirm-a
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: e2e.test
    operation: Update
    time: "2026-12-29T00:21:34Z"
  name: to-confirm-a
  resourceVersion: "539"
  uid: aae80aa3-c393-4fa1-8d7f-bf1653a43714
spec:
  finalizers:
  - kubernetes
status:
  phase: Active

---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: "2026-12-29T00:21:34Z"
  labels:
    kubernetes.io/metadata.name: volume-a
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: e2e.test
    operation: Update
    time: "2026-12-29T00:21:34Z"
  name: volume-a
  resourceVersion: "543"
  uid: 5e3c99a3-21be-465e-aa64-8f96afb6b92d
spec:
  finalizers:
  - kubernetes
status:
  phase: Active

---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: "2026-12-29T00:21:32Z"
  labels:
    kubernetes.io/metadata.name: by-annotation-source
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: e2e.test
    operation: Update
    time: "2026-12-29T00:21:32Z"
  name: by-annotation-source
  resourceVersion: "408"
  uid: eb7120ef-9379-4204-955b-78ed03236a53
spec:
  finalizers:
  - kubernetes
status:
  phase: Active

---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: "2026-12-29T00:21:32Z"
  labels:
    kubernetes.io/metadata.name: to-confirm-source
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: e2e.test
    operation: Update
    time: "2026-12-29T00:21:32Z"
  name: to-confirm-source
  resourceVersion: "407"
  uid: 74a444d6-1360-4224-b0e3-01d10520c9f2
spec:
  finalizers:
  - kubernetes
status:
  phase: Active

---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: "2026-12-29T00:21:32Z"
  labels:
    kubernetes.io/metadata.name: owed-ns
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: e2e.test
    operation: Update
    time: "2026-12-29T00:21:32Z"
  name: owed-ns
  resourceVersion: "409"
  uid: 2a824769-3c3d-4eb5-af56-297ace7687dd
spec:
  finalizers:
  - kubernetes
status:
  phase: Active

---
apiVersion: v1
kind: Secret
metadata:
  creationTimestamp: "2026-12-29T00:21:32Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:type: {}
    manager: e2e.test
    operation: Update
    time: "2026-12-29T00:21:32Z"
  name: by-annotation
  namespace: by-annotation-source
  resourceVersion: "410"
  uid: 66030fd3-fb6c-47d2-8056-50cb616d170d
type: Opaque

---
apiVersion: v1
kind: Secret
metadata:
  creationTimestamp: "2026-12-29T00:21:32Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:type: {}
    manager: e2e.test
    operation: Update
    time: "2026-12-29T00:21:32Z"
  name: to-confirm
  namespace: to-confirm-source
  resourceVersion: "411"
  uid: 42ed7d34-fc9a-484b-8015-45bc265518b2
type: Opaque

---
apiVersion: v1
kind: ServiceAccount
metadata:
  creationTimestamp: "2026-12-29T00:21:34Z"
  labels:
    round: "2"
  name: first
  namespace: owed-ns
  resourceVersion: "629"
  uid: b50edad3-2eba-406b-a693-c88762fc9c7b

---
apiVersion: v1
kind: ServiceAccount
metadata:
  creationTimestamp: "2026-12-29T00:21:36Z"
  labels:
    owed: "on"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:owed: {}
    manager: e2e.test
    operation: Update
    time: "2026-12-29T00:21:36Z"
  name: second
  namespace: owed-ns
  resourceVersion: "501"
  uid: cec047d9-22e3-433d-8430-9d8b2a2366f2

---
apiVersion: v1
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-29T00:21:35Z"
  labels:
    app.kubernetes.io/managed-by: kyverno
    generate.kyverno.io/policy-name: by-command
    generate.kyverno.io/trigger-group: ""
    generate.kyverno.io/trigger-kind: Namespace
    generate.kyverno.io/trigger-name: by-command-a
    generate.kyverno.io/trigger-namespace: ""
    generate.kyverno.io/trigger-uid: 3519b1ce-f670-4b96-9997-4e613aeabfd7
    generate.kyverno.io/trigger-version: v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:app.kubernetes.io/managed-by: {}
          f:generate.kyverno.io/policy-name: {}
          f:generate.kyverno.io/trigger-group: {}
          f:generate.kyverno.io/trigger-kind: {}
          f:generate.kyverno.io/trigger-name: {}
          f:generate.kyverno.io/trigger-namespace: {}
          f:generate.kyverno.io/trigger-uid: {}
          f:generate.kyverno.io/trigger-version: {}
    manager: background-controller
    operation: Update
    time: "2026-12-29T00:21:35Z"
  name: by-command
  namespace: by-command-a
  resourceVersion: "476"
  uid: 89e4c598-b61a-4a6b-b08a-b0ae501383f8

---
apiVersion: v1
kind: Secret
metadata:
  creationTimestamp: "2026-12-29T00:21:36Z"
  labels:
    app.kubernetes.io/managed-by: kyverno
    generate.kyverno.io/policy-name: by-annotation
    generate.kyverno.io/source-uid: 66030fd3-fb6c-47d2-8056-50cb616d170d
    generate.kyverno.io/trigger-group: ""
    generate.kyverno.io/trigger-kind: Namespace
    generate.kyverno.io/trigger-name: by-annotation-a
    generate.kyverno.io/trigger-namespace: ""
    generate.kyverno.io/trigger-uid: b28e88f2-0492-4d2d-b853-686d6c0889ed
    generate.kyverno.io/trigger-version: v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:app.kubernetes.io/managed-by: {}
          f:generate.kyverno.io/policy-name: {}
          f:generate.kyverno.io/source-uid: {}
          f:generate.kyverno.io/trigger-group: {}
          f:generate.kyverno.io/trigger-kind: {}
          f:generate.kyverno.io/trigger-name: {}
          f:generate.kyverno.io/trigger-namespace: {}
          f:generate.kyverno.io/trigger-uid: {}
          f:generate.kyverno.io/trigger-version: {}
      f:type: {}
    manager: background-controller
    operation: Update
    time: "2026-12-29T00:21:36Z"
  name: by-annotation
  namespace: by-annotation-a
  resourceVersion: "519"
  uid: 9c1f1ad5-8e44-44b8-96d0-6ad1131f6d40
type: Opaque

---
apiVersion: v1
kind: Secret
metadata:
  creationTimestamp: "2026-12-29T00:21:35Z"
  labels:
    app.kubernetes.io/managed-by: kyverno
    generate.kyverno.io/policy-name: to-confirm
    generate.kyverno.io/source-uid: 42ed7d34-fc9a-484b-8015-45bc265518b2
    generate.kyverno.io/trigger-group: ""
    generate.kyverno.io/trigger-kind: Namespace
    generate.kyverno.io/trigger-name: to-confirm-a
    generate.kyverno.io/trigger-namespace: ""
    generate.kyverno.io/trigger-uid: aae80aa3-c393-4fa1-8d7f-bf1653a43714
    generate.kyverno.io/trigger-version: v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:app.kubernetes.io/managed-by: {}
          f:generate.kyverno.io/policy-name: {}
          f:generate.kyverno.io/source-uid: {}
          f:generate.kyverno.io/trigger-group: {}
          f:generate.kyverno.io/trigger-kind: {}
          f:generate.kyverno.io/trigger-name: {}
          f:generate.kyverno.io/trigger-namespace: {}
          f:generate.kyverno.io/trigger-uid: {}
          f:generate.kyverno.io/trigger-version: {}
      f:type: {}
    manager: background-controller
    operation: Update
    time: "2026-12-29T00:21:35Z"
  name: to-confirm
  namespace: to-confirm-a
  resourceVersion: "525"
  uid: b0ed7b94-14a5-4706-893c-280489164ef1
type: Opaque

---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  creationTimestamp: "2026-12-29T00:21:34Z"
  finalizers:
  - kubernetes.io/pvc-protection
  labels:
    app.kubernetes.io/managed-by: kyverno
    generate.kyverno.io/policy-name: volume
    generate.kyverno.io/trigger-group: ""
    generate.kyverno.io/trigger-kind: Namespace
    generate.kyverno.io/trigger-name: volume-a
    generate.kyverno.io/trigger-namespace: ""
    generate.kyverno.io/trigger-uid: 5e3c99a3-21be-465e-aa64-8f96afb6b92d
    generate.kyverno.io/trigger-version: v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:app.kubernetes.io/managed-by: {}
          f:generate.kyverno.io/policy-name: {}
          f:generate.kyverno.io/trigger-group: {}
          f:generate.kyverno.io/trigger-kind: {}
          f:generate.kyverno.io/trigger-name: {}
          f:generate.kyverno.io/trigger-namespace: {}
          f:generate.kyverno.io/trigger-uid: {}
          f:generate.kyverno.io/trigger-version: {}
      f:spec:
        f:accessModes: {}
        f:resources:
          f:requests:
            .: {}
            f:storage: {}
        f:volumeMode: {}
    manager: background-controller
    operation: Update
    time: "2026-12-29T00:21:34Z"
  name: data
  namespace: volume-a
  resourceVersion: "464"
  uid: e9abfb1e-37c6-4152-a1fc-810aef3622a8
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 1Mi
  volumeMode: Filesystem
status:
  phase: Pending

---
apiVersion: v1
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-29T00:21:35Z"
  labels:
    app.kubernetes.io/managed-by: kyverno
    generate.kyverno.io/policy-name: owed
    generate.kyverno.io/trigger-group: ""
    generate.kyverno.io/trigger-kind: ServiceAccount
    generate.kyverno.io/trigger-name: first
    generate.kyverno.io/trigger-namespace: owed-ns
    generate.kyverno.io/trigger-uid: b50edad3-2eba-406b-a693-c88762fc9c7b
    generate.kyverno.io/trigger-version: v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:app.kubernetes.io/managed-by: {}
          f:generate.kyverno.io/policy-name: {}
          f:generate.kyverno.io/trigger-group: {}
          f:generate.kyverno.io/trigger-kind: {}
          f:generate.kyverno.io/trigger-name: {}
          f:generate.kyverno.io/trigger-namespace: {}
          f:generate.kyverno.io/trigger-uid: {}
          f:generate.kyverno.io/trigger-version: {}
    manager: background-controller
    operation: Update
    time: "2026-12-29T00:21:35Z"
  name: shared
  namespace: owed-ns
  resourceVersion: "470"
  uid: bd0c4599-7cbe-434a-b27d-4aae6b6a3bd2

---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  creationTimestamp: "2026-12-29T00:21:32Z"
  generation: 1
  name: by-command
  resourceVersion: "420"
  uid: b0bc667f-18ea-4e89-b37c-4d3d4768fb49
spec:
  evaluation:
    skipBackgroundRequests: true
    synchronize:
      enabled: true
  generate:
  - expression: 'generator.Apply(object.metadata.name, [{''apiVersion'': dyn(''v1''),
      ''kind'': dyn(''ConfigMap''), ''metadata'': dyn({''name'': ''by-command''})}])'
  matchConditions:
  - expression: object.metadata.?labels[?'by-command'].orValue('') == 'on'
    name: condition-0
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values:
        - by-command-a
        - by-command-b
        - by-command-ns
        - by-command-bystander
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - namespaces
  webhookConfiguration:
    timeoutSeconds: 10
status:
  conditionStatus:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:32Z"
      message: Webhook configured.
      reason: Succeeded
      status: "True"
      type: WebhookConfigured
    - lastTransitionTime: "2026-12-29T00:21:33Z"
      message: Policy is ready for reporting.
      reason: Succeeded
      status: "True"
      type: RBACPermissionsGranted
    message: ""
    ready: true

---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  creationTimestamp: "2026-12-29T00:21:32Z"
  generation: 1
  name: by-annotation
  resourceVersion: "435"
  uid: 98b3acb5-3e6b-4e3e-bc6a-c8b6c620627e
spec:
  evaluation:
    skipBackgroundRequests: true
    synchronize:
      enabled: true
  generate:
  - expression: generator.Apply(object.metadata.name, [resource.Get('v1', 'secrets',
      'by-annotation-source', 'by-annotation')])
  matchConditions:
  - expression: object.metadata.?labels[?'by-annotation'].orValue('') == 'on'
    name: condition-0
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values:
        - by-annotation-a
        - by-annotation-b
        - by-annotation-ns
        - by-annotation-bystander
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - namespaces
  webhookConfiguration:
    timeoutSeconds: 10
status:
  conditionStatus:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:33Z"
      message: Webhook configured.
      reason: Succeeded
      status: "True"
      type: WebhookConfigured
    - lastTransitionTime: "2026-12-29T00:21:33Z"
      message: Policy is ready for reporting.
      reason: Succeeded
      status: "True"
      type: RBACPermissionsGranted
    message: ""
    ready: true

---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  creationTimestamp: "2026-12-29T00:21:32Z"
  generation: 1
  name: to-confirm
  resourceVersion: "434"
  uid: 3f1bdce1-5d28-499e-aff8-15e1791eff93
spec:
  evaluation:
    skipBackgroundRequests: true
    synchronize:
      enabled: true
  generate:
  - expression: generator.Apply(object.metadata.name, [resource.Get('v1', 'secrets',
      'to-confirm-source', 'to-confirm')])
  matchConditions:
  - expression: object.metadata.?labels[?'to-confirm'].orValue('') == 'on'
    name: condition-0
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values:
        - to-confirm-a
        - to-confirm-b
        - to-confirm-ns
        - to-confirm-bystander
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - namespaces
  webhookConfiguration:
    timeoutSeconds: 10
status:
  conditionStatus:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:33Z"
      message: Webhook configured.
      reason: Succeeded
      status: "True"
      type: WebhookConfigured
    - lastTransitionTime: "2026-12-29T00:21:33Z"
      message: Policy is ready for reporting.
      reason: Succeeded
      status: "True"
      type: RBACPermissionsGranted
    message: ""
    ready: true

---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  creationTimestamp: "2026-12-29T00:21:32Z"
  generation: 1
  name: volume
  resourceVersion: "421"
  uid: fcc8aff5-9f33-4bf6-942b-c647e3d4fb0e
spec:
  evaluation:
    skipBackgroundRequests: true
    synchronize:
      enabled: true
  generate:
  - expression: 'generator.Apply(object.metadata.name, [{''apiVersion'': dyn(''v1''),
      ''kind'': dyn(''PersistentVolumeClaim''), ''metadata'': dyn({''name'': ''data''}),
      ''spec'': dyn({''accessModes'': dyn([''ReadWriteOnce'']), ''resources'': dyn({''requests'':
      {''storage'': ''1Mi''}})})}] + [{''apiVersion'': dyn(''v1''), ''kind'': dyn(''ConfigMap''),
      ''metadata'': dyn({''name'': ''volume''})}])'
  matchConditions:
  - expression: object.metadata.?labels[?'volume'].orValue('') == 'on'
    name: condition-0
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values:
        - volume-a
        - volume-b
        - volume-ns
        - volume-bystander
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - namespaces
  webhookConfiguration:
    timeoutSeconds: 10
status:
  conditionStatus:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:32Z"
      message: Webhook configured.
      reason: Succeeded
      status: "True"
      type: WebhookConfigured
    - lastTransitionTime: "2026-12-29T00:21:33Z"
      message: Policy is ready for reporting.
      reason: Succeeded
      status: "True"
      type: RBACPermissionsGranted
    message: ""
    ready: true

---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  creationTimestamp: "2026-12-29T00:21:32Z"
  generation: 1
  name: owed
  resourceVersion: "422"
  uid: 7620734d-0a2f-4e33-839e-b87e20514e43
spec:
  evaluation:
    skipBackgroundRequests: true
    synchronize:
      enabled: true
  generate:
  - expression: 'generator.Apply(object.metadata.namespace, [{''apiVersion'': dyn(''v1''),
      ''kind'': dyn(''ConfigMap''), ''metadata'': dyn({''name'': ''shared''})}])'
  matchConditions:
  - expression: object.metadata.?labels[?'owed'].orValue('') == 'on'
    name: condition-0
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values:
        - owed-a
        - owed-b
        - owed-ns
        - owed-bystander
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - serviceaccounts
  webhookConfiguration:
    timeoutSeconds: 10
status:
  conditionStatus:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:33Z"
      message: Webhook configured.
      reason: Succeeded
      status: "True"
      type: WebhookConfigured
    - lastTransitionTime: "2026-12-29T00:21:33Z"
      message: Policy is ready for reporting.
      reason: Succeeded
      status: "True"
      type: RBACPermissionsGranted
    message: ""
    ready: true
