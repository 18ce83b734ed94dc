apiVersion: v1
items:
- apiVersion: gpol-reaper.io/v1alpha1
  kind: Cleanup
  metadata:
    creationTimestamp: "2026-12-29T00:21:43Z"
    generation: 2
    labels:
      gpol-reaper.io/namespace: by-annotation-a
      gpol-reaper.io/policy: by-annotation
      gpol-reaper.io/reason: KyvernoDeletion
    name: by-annotation-08c5a13fc578
    namespace: gpol-reaper
    resourceVersion: "594"
    uid: 01d4b3f3-d87e-4993-ad93-de068865a6ca
  spec:
    changedAt: "2026-12-29T00:21:43.601162Z"
    changedBy: admin
    downstreams:
    - apiVersion: v1
      kind: Secret
      name: by-annotation
      namespace: by-annotation-a
      uid: 9c1f1ad5-8e44-44b8-96d0-6ad1131f6d40
    evidence: Requested
    fromResourceVersion: "460"
    gate:
    - allowed: false
      at: "2026-12-29T00:21:43.601162Z"
      message: someone asked to keep it for good
      object:
        apiVersion: v1
        kind: Secret
        name: by-annotation
        namespace: by-annotation-a
        uid: 9c1f1ad5-8e44-44b8-96d0-6ad1131f6d40
      operation: DELETE
      reason: CleanupOff
    message: Kyverno acted on a request to update the trigger
    policy:
      generation: 1
      name: by-annotation
      uid: 98b3acb5-3e6b-4e3e-bc6a-c8b6c620627e
    reason: KyvernoDeletion
    reviewedAt: "2026-12-29T00:21:42.366357Z"
    trigger:
      apiVersion: v1
      kind: Namespace
      name: by-annotation-a
      uid: b28e88f2-0492-4d2d-b853-686d6c0889ed
  status:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:43Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Done
    - lastTransitionTime: "2026-12-29T00:21:43Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Held
    - lastTransitionTime: "2026-12-29T00:21:43Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-29T00:21:43Z"
      message: 'Secret by-annotation-a/by-annotation: someone asked to keep it for
        good'
      reason: CleanupOff
      status: "True"
      type: Withdrawn
    - lastTransitionTime: "2026-12-29T00:21:43Z"
      message: 'Secret by-annotation-a/by-annotation: someone asked to keep it for
        good'
      reason: CleanupOff
      status: "True"
      type: Finished
    downstreams:
    - apiVersion: v1
      kind: Secret
      message: someone asked to keep it for good
      name: by-annotation
      namespace: by-annotation-a
      outcome: Kept
      reason: CleanupOff
      uid: 9c1f1ad5-8e44-44b8-96d0-6ad1131f6d40
    finishedAt: "2026-12-29T00:21:43.763864Z"
    message: 'Secret by-annotation-a/by-annotation: someone asked to keep it for good'
    phase: Withdrawn
    reason: CleanupOff
    timeline:
    - at: "2026-12-29T00:21:43.763863Z"
      message: 'Withdrawn: Secret by-annotation-a/by-annotation: someone asked to
        keep it for good'
    trigger: Namespace by-annotation-a
- apiVersion: gpol-reaper.io/v1alpha1
  kind: Cleanup
  metadata:
    creationTimestamp: "2026-12-29T00:21:42Z"
    generation: 2
    labels:
      gpol-reaper.io/namespace: by-command-a
      gpol-reaper.io/policy: by-command
      gpol-reaper.io/reason: KyvernoDeletion
    name: by-command-f1bff1929cd6
    namespace: gpol-reaper
    resourceVersion: "583"
    uid: 28b37e8f-a403-4524-a650-7cc575ee4200
  spec:
    changedAt: "2026-12-29T00:21:42.778458Z"
    changedBy: admin
    downstreams:
    - apiVersion: v1
      kind: ConfigMap
      name: by-command
      namespace: by-command-a
      uid: 89e4c598-b61a-4a6b-b08a-b0ae501383f8
    evidence: Requested
    fromResourceVersion: "455"
    gate:
    - allowed: false
      at: "2026-12-29T00:21:42.778458Z"
      message: someone asked to keep it for good
      object:
        apiVersion: v1
        kind: ConfigMap
        name: by-command
        namespace: by-command-a
        uid: 89e4c598-b61a-4a6b-b08a-b0ae501383f8
      operation: DELETE
      reason: CleanupOff
    message: Kyverno acted on a request to update the trigger
    policy:
      generation: 1
      name: by-command
      uid: b0bc667f-18ea-4e89-b37c-4d3d4768fb49
    reason: KyvernoDeletion
    reviewedAt: "2026-12-29T00:21:42.282871Z"
    trigger:
      apiVersion: v1
      kind: Namespace
      name: by-command-a
      uid: 3519b1ce-f670-4b96-9997-4e613aeabfd7
  status:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:43Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Done
    - lastTransitionTime: "2026-12-29T00:21:43Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Held
    - lastTransitionTime: "2026-12-29T00:21:43Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-29T00:21:43Z"
      message: 'ConfigMap by-command-a/by-command: someone asked to keep it for good'
      reason: CleanupOff
      status: "True"
      type: Withdrawn
    - lastTransitionTime: "2026-12-29T00:21:43Z"
      message: 'ConfigMap by-command-a/by-command: someone asked to keep it for good'
      reason: CleanupOff
      status: "True"
      type: Finished
    downstreams:
    - apiVersion: v1
      kind: ConfigMap
      message: someone asked to keep it for good
      name: by-command
      namespace: by-command-a
      outcome: Kept
      reason: CleanupOff
      uid: 89e4c598-b61a-4a6b-b08a-b0ae501383f8
    finishedAt: "2026-12-29T00:21:43.112744Z"
    message: 'ConfigMap by-command-a/by-command: someone asked to keep it for good'
    phase: Withdrawn
    reason: CleanupOff
    timeline:
    - at: "2026-12-29T00:21:43.112743Z"
      message: 'Withdrawn: ConfigMap by-command-a/by-command: someone asked to keep
        it for good'
    trigger: Namespace by-command-a
- apiVersion: gpol-reaper.io/v1alpha1
  kind: Cleanup
  metadata:
    creationTimestamp: "2026-12-29T00:21:39Z"
    generation: 1
    labels:
      gpol-reaper.io/namespace: by-annotation-a
      gpol-reaper.io/policy: by-annotation
      gpol-reaper.io/reason: KeepRequested
    name: keep-39159026db9b
    namespace: gpol-reaper
    resourceVersion: "529"
    uid: c9233895-8f44-4aa3-a39b-3105df5951f2
  spec:
    changedAt: "2026-12-29T00:21:39.885826Z"
    evidence: Witnessed
    keep:
      annotated: true
      object:
        apiVersion: v1
        kind: Secret
        name: by-annotation
        namespace: by-annotation-a
        uid: 9c1f1ad5-8e44-44b8-96d0-6ad1131f6d40
    message: Secret by-annotation-a/by-annotation is kept for good
    policy:
      name: by-annotation
    reason: KeepRequested
    trigger:
      apiVersion: v1
      kind: Namespace
      name: by-annotation-a
      uid: b28e88f2-0492-4d2d-b853-686d6c0889ed
  status:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: ""
      reason: Kept
      status: "False"
      type: Done
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: ""
      reason: Kept
      status: "False"
      type: Held
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: ""
      reason: Kept
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: ""
      reason: Kept
      status: "False"
      type: Withdrawn
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: Secret by-annotation-a/by-annotation is kept for good
      reason: CleanupOff
      status: "True"
      type: Finished
    message: Secret by-annotation-a/by-annotation is kept for good
    phase: Kept
    reason: CleanupOff
    trigger: Namespace by-annotation-a
- apiVersion: gpol-reaper.io/v1alpha1
  kind: Cleanup
  metadata:
    creationTimestamp: "2026-12-29T00:21:39Z"
    generation: 1
    labels:
      gpol-reaper.io/namespace: to-confirm-a
      gpol-reaper.io/policy: to-confirm
      gpol-reaper.io/reason: KeepRequested
    name: keep-852a919c3fdb
    namespace: gpol-reaper
    resourceVersion: "530"
    uid: 0494f737-b612-4305-b373-348b228c5e44
  spec:
    changedAt: "2026-12-29T00:21:39.931245Z"
    evidence: Witnessed
    keep:
      annotated: true
      confirm: true
      object:
        apiVersion: v1
        kind: Secret
        name: to-confirm
        namespace: to-confirm-a
        uid: b0ed7b94-14a5-4706-893c-280489164ef1
    message: Secret to-confirm-a/to-confirm is only deleted on approval
    policy:
      name: to-confirm
    reason: KeepRequested
    trigger:
      apiVersion: v1
      kind: Namespace
      name: to-confirm-a
      uid: aae80aa3-c393-4fa1-8d7f-bf1653a43714
  status:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: ""
      reason: Kept
      status: "False"
      type: Done
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: ""
      reason: Kept
      status: "False"
      type: Held
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: ""
      reason: Kept
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: ""
      reason: Kept
      status: "False"
      type: Withdrawn
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: Secret to-confirm-a/to-confirm is only deleted on approval
      reason: ConfirmRequired
      status: "True"
      type: Finished
    message: Secret to-confirm-a/to-confirm is only deleted on approval
    phase: Kept
    reason: ConfirmRequired
    trigger: Namespace to-confirm-a
- apiVersion: gpol-reaper.io/v1alpha1
  kind: Cleanup
  metadata:
    creationTimestamp: "2026-12-29T00:21:39Z"
    generation: 1
    labels:
      gpol-reaper.io/namespace: by-command-a
      gpol-reaper.io/policy: by-command
      gpol-reaper.io/reason: KeepRequested
    name: keep-dac5f6643b39
    namespace: gpol-reaper
    resourceVersion: "517"
    uid: 9643cf0e-e8dc-4211-8139-5fb83fcfbb2c
  spec:
    changedAt: "2026-12-29T00:21:39.527805Z"
    evidence: Witnessed
    keep:
      object:
        apiVersion: v1
        kind: ConfigMap
        name: by-command
        namespace: by-command-a
        uid: 89e4c598-b61a-4a6b-b08a-b0ae501383f8
    message: ConfigMap by-command-a/by-command is kept for good
    policy:
      name: by-command
    reason: KeepRequested
    trigger:
      apiVersion: v1
      kind: Namespace
      name: by-command-a
      uid: 3519b1ce-f670-4b96-9997-4e613aeabfd7
  status:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: ""
      reason: Kept
      status: "False"
      type: Done
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: ""
      reason: Kept
      status: "False"
      type: Held
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: ""
      reason: Kept
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: ""
      reason: Kept
      status: "False"
      type: Withdrawn
    - lastTransitionTime: "2026-12-29T00:21:39Z"
      message: ConfigMap by-command-a/by-command is kept for good
      reason: CleanupOff
      status: "True"
      type: Finished
    message: ConfigMap by-command-a/by-command is kept for good
    phase: Kept
    reason: CleanupOff
    trigger: Namespace by-command-a
- apiVersion: gpol-reaper.io/v1alpha1
  kind: Cleanup
  metadata:
    creationTimestamp: "2026-12-29T00:21:44Z"
    generation: 2
    labels:
      gpol-reaper.io/namespace: owed-ns
      gpol-reaper.io/policy: owed
      gpol-reaper.io/reason: KyvernoDeletion
    name: owed-0a72fdb96134
    namespace: gpol-reaper
    resourceVersion: "600"
    uid: e5cd4b1c-afd8-44bb-85b7-ab33acdbdc80
  spec:
    changedAt: "2026-12-29T00:21:44.683285Z"
    changedBy: admin
    downstreams:
    - apiVersion: v1
      kind: ConfigMap
      name: shared
      namespace: owed-ns
      uid: bd0c4599-7cbe-434a-b27d-4aae6b6a3bd2
    evidence: Requested
    fromResourceVersion: "445"
    gate:
    - allowed: false
      at: "2026-12-29T00:21:44.683285Z"
      message: ServiceAccount owed-ns/second, under policy owed, wants it
      object:
        apiVersion: v1
        kind: ConfigMap
        name: shared
        namespace: owed-ns
        uid: bd0c4599-7cbe-434a-b27d-4aae6b6a3bd2
      operation: DELETE
      reason: WantedByOther
    message: Kyverno acted on a request to update the trigger
    policy:
      generation: 1
      name: owed
      uid: 7620734d-0a2f-4e33-839e-b87e20514e43
    reason: KyvernoDeletion
    reviewedAt: "2026-12-29T00:21:42.739806Z"
    trigger:
      apiVersion: v1
      kind: ServiceAccount
      name: first
      namespace: owed-ns
      uid: b50edad3-2eba-406b-a693-c88762fc9c7b
  status:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:45Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Done
    - lastTransitionTime: "2026-12-29T00:21:45Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Held
    - lastTransitionTime: "2026-12-29T00:21:45Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-29T00:21:45Z"
      message: 'ConfigMap owed-ns/shared: ServiceAccount owed-ns/second, under policy
        owed, wants it'
      reason: WantedByOther
      status: "True"
      type: Withdrawn
    - lastTransitionTime: "2026-12-29T00:21:45Z"
      message: 'ConfigMap owed-ns/shared: ServiceAccount owed-ns/second, under policy
        owed, wants it'
      reason: WantedByOther
      status: "True"
      type: Finished
    downstreams:
    - apiVersion: v1
      kind: ConfigMap
      message: ServiceAccount owed-ns/second, under policy owed, wants it
      name: shared
      namespace: owed-ns
      outcome: Kept
      reason: WantedByOther
      uid: bd0c4599-7cbe-434a-b27d-4aae6b6a3bd2
    finishedAt: "2026-12-29T00:21:45.001099Z"
    message: 'ConfigMap owed-ns/shared: ServiceAccount owed-ns/second, under policy
      owed, wants it'
    phase: Withdrawn
    reason: WantedByOther
    timeline:
    - at: "2026-12-29T00:21:45.001098Z"
      message: 'Withdrawn: ConfigMap owed-ns/shared: ServiceAccount owed-ns/second,
        under policy owed, wants it'
    trigger: ServiceAccount owed-ns/first
- apiVersion: gpol-reaper.io/v1alpha1
  kind: Cleanup
  metadata:
    creationTimestamp: "2026-12-29T00:21:47Z"
    generation: 1
    labels:
      gpol-reaper.io/namespace: owed-ns
      gpol-reaper.io/policy: owed
      gpol-reaper.io/reason: KyvernoDeletion
    name: owed-3d4cb95bf0a9
    namespace: gpol-reaper
    resourceVersion: "611"
    uid: de865a5e-1c66-41f4-b5a3-d115d839a1bf
  spec:
    changedAt: "2026-12-29T00:21:47.175645Z"
    changedBy: admin
    downstreams:
    - apiVersion: v1
      kind: ConfigMap
      name: shared
      namespace: owed-ns
      uid: bd0c4599-7cbe-434a-b27d-4aae6b6a3bd2
    evidence: Requested
    fromResourceVersion: "547"
    gate:
    - allowed: false
      at: "2026-12-29T00:21:47.175645Z"
      message: ServiceAccount owed-ns/second, under policy owed, wants it
      object:
        apiVersion: v1
        kind: ConfigMap
        name: shared
        namespace: owed-ns
        uid: bd0c4599-7cbe-434a-b27d-4aae6b6a3bd2
      operation: DELETE
      reason: WantedByOther
    message: Kyverno acted on a request to update the trigger
    policy:
      generation: 1
      name: owed
      uid: 7620734d-0a2f-4e33-839e-b87e20514e43
    reason: KyvernoDeletion
    trigger:
      apiVersion: v1
      kind: ServiceAccount
      name: first
      namespace: owed-ns
      uid: b50edad3-2eba-406b-a693-c88762fc9c7b
  status:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:47Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Done
    - lastTransitionTime: "2026-12-29T00:21:47Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Held
    - lastTransitionTime: "2026-12-29T00:21:47Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-29T00:21:47Z"
      message: 'ConfigMap owed-ns/shared: ServiceAccount owed-ns/second, under policy
        owed, wants it'
      reason: WantedByOther
      status: "True"
      type: Withdrawn
    - lastTransitionTime: "2026-12-29T00:21:47Z"
      message: 'ConfigMap owed-ns/shared: ServiceAccount owed-ns/second, under policy
        owed, wants it'
      reason: WantedByOther
      status: "True"
      type: Finished
    downstreams:
    - apiVersion: v1
      kind: ConfigMap
      message: ServiceAccount owed-ns/second, under policy owed, wants it
      name: shared
      namespace: owed-ns
      outcome: Kept
      reason: WantedByOther
      uid: bd0c4599-7cbe-434a-b27d-4aae6b6a3bd2
    finishedAt: "2026-12-29T00:21:47.270818Z"
    message: 'ConfigMap owed-ns/shared: ServiceAccount owed-ns/second, under policy
      owed, wants it'
    phase: Withdrawn
    reason: WantedByOther
    timeline:
    - at: "2026-12-29T00:21:47.270817Z"
      message: 'Withdrawn: ConfigMap owed-ns/shared: ServiceAccount owed-ns/second,
        under policy owed, wants it'
    trigger: ServiceAccount owed-ns/first
- apiVersion: gpol-reaper.io/v1alpha1
  kind: Cleanup
  metadata:
    creationTimestamp: "2026-12-29T00:21:49Z"
    generation: 1
    labels:
      gpol-reaper.io/namespace: owed-ns
      gpol-reaper.io/policy: owed
      gpol-reaper.io/reason: KyvernoDeletion
    name: owed-5fc197e5a61f
    namespace: gpol-reaper
    resourceVersion: "627"
    uid: 5c228bf9-9420-494c-a121-6e739b68785a
  spec:
    changedAt: "2026-12-29T00:21:49.473680Z"
    changedBy: admin
    downstreams:
    - apiVersion: v1
      kind: ConfigMap
      name: shared
      namespace: owed-ns
      uid: bd0c4599-7cbe-434a-b27d-4aae6b6a3bd2
    evidence: Requested
    fromResourceVersion: "601"
    gate:
    - allowed: false
      at: "2026-12-29T00:21:49.473680Z"
      message: ServiceAccount owed-ns/second, under policy owed, wants it
      object:
        apiVersion: v1
        kind: ConfigMap
        name: shared
        namespace: owed-ns
        uid: bd0c4599-7cbe-434a-b27d-4aae6b6a3bd2
      operation: DELETE
      reason: WantedByOther
    message: Kyverno acted on a request to update the trigger
    policy:
      generation: 1
      name: owed
      uid: 7620734d-0a2f-4e33-839e-b87e20514e43
    reason: KyvernoDeletion
    trigger:
      apiVersion: v1
      kind: ServiceAccount
      name: first
      namespace: owed-ns
      uid: b50edad3-2eba-406b-a693-c88762fc9c7b
  status:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:49Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Done
    - lastTransitionTime: "2026-12-29T00:21:49Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Held
    - lastTransitionTime: "2026-12-29T00:21:49Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-29T00:21:49Z"
      message: 'ConfigMap owed-ns/shared: ServiceAccount owed-ns/second, under policy
        owed, wants it'
      reason: WantedByOther
      status: "True"
      type: Withdrawn
    - lastTransitionTime: "2026-12-29T00:21:49Z"
      message: 'ConfigMap owed-ns/shared: ServiceAccount owed-ns/second, under policy
        owed, wants it'
      reason: WantedByOther
      status: "True"
      type: Finished
    downstreams:
    - apiVersion: v1
      kind: ConfigMap
      message: ServiceAccount owed-ns/second, under policy owed, wants it
      name: shared
      namespace: owed-ns
      outcome: Kept
      reason: WantedByOther
      uid: bd0c4599-7cbe-434a-b27d-4aae6b6a3bd2
    finishedAt: "2026-12-29T00:21:49.692076Z"
    message: 'ConfigMap owed-ns/shared: ServiceAccount owed-ns/second, under policy
      owed, wants it'
    phase: Withdrawn
    reason: WantedByOther
    timeline:
    - at: "2026-12-29T00:21:49.692075Z"
      message: 'Withdrawn: ConfigMap owed-ns/shared: ServiceAccount owed-ns/second,
        under policy owed, wants it'
    trigger: ServiceAccount owed-ns/first
- apiVersion: gpol-reaper.io/v1alpha1
  kind: Cleanup
  metadata:
    creationTimestamp: "2026-12-29T00:21:51Z"
    generation: 1
    labels:
      gpol-reaper.io/namespace: owed-ns
      gpol-reaper.io/policy: owed
      gpol-reaper.io/reason: KyvernoDeletion
    name: owed-eb4b795f786e
    namespace: gpol-reaper
    resourceVersion: "637"
    uid: a72dc922-a6fb-42be-aac3-77ee10ddc7bd
  spec:
    changedAt: "2026-12-29T00:21:51.174078Z"
    changedBy: admin
    downstreams:
    - apiVersion: v1
      kind: ConfigMap
      name: shared
      namespace: owed-ns
      uid: bd0c4599-7cbe-434a-b27d-4aae6b6a3bd2
    evidence: Requested
    fromResourceVersion: "615"
    gate:
    - allowed: false
      at: "2026-12-29T00:21:51.174078Z"
      message: ServiceAccount owed-ns/second, under policy owed, wants it
      object:
        apiVersion: v1
        kind: ConfigMap
        name: shared
        namespace: owed-ns
        uid: bd0c4599-7cbe-434a-b27d-4aae6b6a3bd2
      operation: DELETE
      reason: WantedByOther
    message: Kyverno acted on a request to update the trigger
    policy:
      generation: 1
      name: owed
      uid: 7620734d-0a2f-4e33-839e-b87e20514e43
    reason: KyvernoDeletion
    trigger:
      apiVersion: v1
      kind: ServiceAccount
      name: first
      namespace: owed-ns
      uid: b50edad3-2eba-406b-a693-c88762fc9c7b
  status:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:51Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Done
    - lastTransitionTime: "2026-12-29T00:21:51Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Held
    - lastTransitionTime: "2026-12-29T00:21:51Z"
      message: ""
      reason: Withdrawn
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-29T00:21:51Z"
      message: 'ConfigMap owed-ns/shared: ServiceAccount owed-ns/second, under policy
        owed, wants it'
      reason: WantedByOther
      status: "True"
      type: Withdrawn
    - lastTransitionTime: "2026-12-29T00:21:51Z"
      message: 'ConfigMap owed-ns/shared: ServiceAccount owed-ns/second, under policy
        owed, wants it'
      reason: WantedByOther
      status: "True"
      type: Finished
    downstreams:
    - apiVersion: v1
      kind: ConfigMap
      message: ServiceAccount owed-ns/second, under policy owed, wants it
      name: shared
      namespace: owed-ns
      outcome: Kept
      reason: WantedByOther
      uid: bd0c4599-7cbe-434a-b27d-4aae6b6a3bd2
    finishedAt: "2026-12-29T00:21:51.328395Z"
    message: 'ConfigMap owed-ns/shared: ServiceAccount owed-ns/second, under policy
      owed, wants it'
    phase: Withdrawn
    reason: WantedByOther
    timeline:
    - at: "2026-12-29T00:21:51.328394Z"
      message: 'Withdrawn: ConfigMap owed-ns/shared: ServiceAccount owed-ns/second,
        under policy owed, wants it'
    trigger: ServiceAccount owed-ns/first
- apiVersion: gpol-reaper.io/v1alpha1
  kind: Cleanup
  metadata:
    creationTimestamp: "2026-12-29T00:21:42Z"
    generation: 2
    labels:
      gpol-reaper.io/namespace: to-confirm-a
      gpol-reaper.io/policy: to-confirm
      gpol-reaper.io/reason: MatchLost
    name: to-confirm-e77192f8a89a
    namespace: gpol-reaper
    resourceVersion: "579"
    uid: fe2eef83-1d5a-45cc-9867-9080f1ceb8f3
  spec:
    changedAt: "2026-12-29T00:21:42.417938Z"
    changedBy: admin
    downstreams:
    - apiVersion: v1
      kind: Secret
      name: to-confirm
      namespace: to-confirm-a
      uid: b0ed7b94-14a5-4706-893c-280489164ef1
    evidence: Witnessed
    gate:
    - allowed: false
      at: "2026-12-29T00:21:43.965338Z"
      message: it was annotated with gpol-reaper.io/cleanup=confirm
      object:
        apiVersion: v1
        kind: Secret
        name: to-confirm
        namespace: to-confirm-a
        uid: b0ed7b94-14a5-4706-893c-280489164ef1
      operation: DELETE
      reason: ConfirmRequired
    message: condition "condition-0" is false
    policy:
      generation: 1
      name: to-confirm
      uid: 3f1bdce1-5d28-499e-aff8-15e1791eff93
    reason: MatchLost
    reviewedAt: "2026-12-29T00:21:42.402534Z"
    trigger:
      apiVersion: v1
      kind: Namespace
      name: to-confirm-a
      uid: aae80aa3-c393-4fa1-8d7f-bf1653a43714
    turned:
      expression: object.metadata.?labels[?'to-confirm'].orValue('') == 'on'
      field: spec.matchConditions[0]
      name: condition-0
  status:
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:42Z"
      message: ""
      reason: Held
      status: "False"
      type: Done
    - lastTransitionTime: "2026-12-29T00:21:42Z"
      message: 'Secret to-confirm-a/to-confirm: it was annotated with gpol-reaper.io/cleanup=confirm'
      reason: ConfirmRequired
      status: "True"
      type: Held
    - lastTransitionTime: "2026-12-29T00:21:42Z"
      message: ""
      reason: Held
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-29T00:21:42Z"
      message: ""
      reason: Held
      status: "False"
      type: Withdrawn
    - lastTransitionTime: "2026-12-29T00:21:42Z"
      message: ""
      reason: Held
      status: "False"
      type: Finished
    downstreams:
    - apiVersion: v1
      kind: Secret
      message: it was annotated with gpol-reaper.io/cleanup=confirm
      name: to-confirm
      namespace: to-confirm-a
      outcome: Held
      reason: ConfirmRequired
      uid: b0ed7b94-14a5-4706-893c-280489164ef1
    message: 'Secret to-confirm-a/to-confirm: it was annotated with gpol-reaper.io/cleanup=confirm'
    phase: Held
    reason: ConfirmRequired
    timeline:
    - at: "2026-12-29T00:21:42.532694Z"
      message: 'Held: Secret to-confirm-a/to-confirm: it was annotated with gpol-reaper.io/cleanup=confirm'
    trigger: Namespace to-confirm-a
- apiVersion: gpol-reaper.io/v1alpha1
  kind: Cleanup
  metadata:
    creationTimestamp: "2026-12-29T00:21:42Z"
    generation: 3
    labels:
      gpol-reaper.io/namespace: volume-a
      gpol-reaper.io/policy: volume
      gpol-reaper.io/reason: MatchLost
    name: volume-8de71a46e343
    namespace: gpol-reaper
    resourceVersion: "584"
    uid: 2401d716-db08-4b80-893a-7cbf28fb34e6
  spec:
    changedAt: "2026-12-29T00:21:42.561539Z"
    changedBy: admin
    downstreams:
    - apiVersion: v1
      kind: ConfigMap
      name: volume
      namespace: volume-a
      uid: a488b8c7-5869-465d-a202-412fe72aa5ba
    - apiVersion: v1
      kind: PersistentVolumeClaim
      name: data
      namespace: volume-a
      uid: e9abfb1e-37c6-4152-a1fc-810aef3622a8
    evidence: Witnessed
    gate:
    - allowed: false
      at: "2026-12-29T00:21:42.945778Z"
      message: its trigger no longer matches, since condition "condition-0" is false
      object:
        apiVersion: v1
        kind: ConfigMap
        name: volume
        namespace: volume-a
      operation: CREATE
      reason: TriggerUnmatched
    - allowed: false
      at: "2026-12-29T00:21:44.386544Z"
      message: a PersistentVolumeClaim is only deleted on approval
      object:
        apiVersion: v1
        kind: PersistentVolumeClaim
        name: data
        namespace: volume-a
        uid: e9abfb1e-37c6-4152-a1fc-810aef3622a8
      operation: DELETE
      reason: ProtectedKind
    message: condition "condition-0" is false
    policy:
      generation: 1
      name: volume
      uid: fcc8aff5-9f33-4bf6-942b-c647e3d4fb0e
    reason: MatchLost
    reviewedAt: "2026-12-29T00:21:42.496214Z"
    trigger:
      apiVersion: v1
      kind: Namespace
      name: volume-a
      uid: 5e3c99a3-21be-465e-aa64-8f96afb6b92d
    turned:
      expression: object.metadata.?labels[?'volume'].orValue('') == 'on'
      field: spec.matchConditions[0]
      name: condition-0
  status:
    attempts: 1
    conditions:
    - lastTransitionTime: "2026-12-29T00:21:42Z"
      message: ""
      reason: Held
      status: "False"
      type: Done
    - lastTransitionTime: "2026-12-29T00:21:42Z"
      message: 'PersistentVolumeClaim volume-a/data: a PersistentVolumeClaim is only
        deleted on approval'
      reason: ProtectedKind
      status: "True"
      type: Held
    - lastTransitionTime: "2026-12-29T00:21:42Z"
      message: ""
      reason: Held
      status: "False"
      type: Failed
    - lastTransitionTime: "2026-12-29T00:21:42Z"
      message: ""
      reason: Held
      status: "False"
      type: Withdrawn
    - lastTransitionTime: "2026-12-29T00:21:42Z"
      message: ""
      reason: Held
      status: "False"
      type: Finished
    downstreams:
    - answer: Accepted
      apiVersion: v1
      deletedAt: "2026-12-29T00:21:42.891829Z"
      goneAt: "2026-12-29T00:21:42.891829Z"
      kind: ConfigMap
      message: its trigger no longer matches, since condition "condition-0" is false
      name: volume
      namespace: volume-a
      outcome: Deleted
      reason: TriggerUnmatched
      tried: true
      uid: a488b8c7-5869-465d-a202-412fe72aa5ba
    - apiVersion: v1
      kind: PersistentVolumeClaim
      message: a PersistentVolumeClaim is only deleted on approval
      name: data
      namespace: volume-a
      outcome: Held
      protected: true
      reason: ProtectedKind
      uid: e9abfb1e-37c6-4152-a1fc-810aef3622a8
    lastAttemptAt: "2026-12-29T00:21:42.734572Z"
    message: 'PersistentVolumeClaim volume-a/data: a PersistentVolumeClaim is only
      deleted on approval'
    phase: Held
    reason: ProtectedKind
    timeline:
    - at: "2026-12-29T00:21:42.734572Z"
      message: A live read confirms that its trigger no longer matches, since condition
        "condition-0" is false
    - at: "2026-12-29T00:21:42.883569Z"
      message: Deleted ConfigMap volume-a/volume
    - at: "2026-12-29T00:21:42.891868Z"
      message: 'Held: PersistentVolumeClaim volume-a/data: a PersistentVolumeClaim
        is only deleted on approval'
    trigger: Namespace volume-a
kind: List
metadata:
  resourceVersion: ""
