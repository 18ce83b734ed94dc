---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: cleanups.gpol-reaper.io
spec:
  group: gpol-reaper.io
  names:
    kind: Cleanup
    listKind: CleanupList
    plural: cleanups
    singular: cleanup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.policy.name
      name: Policy
      type: string
    - jsonPath: .status.trigger
      name: Trigger
      type: string
    - jsonPath: .spec.reason
      name: Change
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.changedBy
      name: By
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Cleanup records one change of one trigger under one policy, and what became
          of its downstreams. It holds no object's contents.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: CleanupSpec is the nomination.
            properties:
              approved:
                description: Approved lists the UIDs of the held objects that someone
                  released.
                items:
                  description: |-
                    UID is a type that holds unique ID values, including UUIDs.  Because we
                    don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                    intent and helps make sure that UIDs and names do not get conflated.
                  type: string
                type: array
              changedAt:
                description: ChangedAt is when the change was first noticed.
                format: date-time
                type: string
              changedBy:
                description: ChangedBy is the user that the admission review named.
                type: string
              downstreams:
                description: Downstreams are the objects that were nominated.
                items:
                  description: ObjectRef names a trigger or a downstream.
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    uid:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  type: object
                type: array
              earlierAttempts:
                description: EarlierAttempts are other users' updates, moments before,
                  that would have made the same change and did not land.
                items:
                  description: Attempt is an update that was reviewed.
                  properties:
                    at:
                      format: date-time
                      type: string
                    by:
                      type: string
                  required:
                  - at
                  - by
                  type: object
                type: array
              evidence:
                description: Evidence is Reviewed, Witnessed, Inferred, Requested
                  or Commanded.
                type: string
              fromResourceVersion:
                description: FromResourceVersion is the trigger's resourceVersion
                  before the change.
                type: string
              gate:
                description: Gate lists what Kyverno tried at the gate. It is here
                  because every replica may write the spec.
                items:
                  description: GateReview is the gate's answer to one request of Kyverno's.
                  properties:
                    allowed:
                      type: boolean
                    at:
                      format: date-time
                      type: string
                    message:
                      type: string
                    object:
                      description: ObjectRef names a trigger or a downstream.
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                    operation:
                      description: Operation is CREATE or DELETE.
                      type: string
                    reason:
                      description: |-
                        Reason says why an object is deleted, held or kept. docs/reasons.md lists
                        every one, and a test keeps that page complete.
                      type: string
                  required:
                  - allowed
                  - at
                  - object
                  - operation
                  type: object
                type: array
              keep:
                description: Keep is set for KeepRequested.
                properties:
                  annotated:
                    description: Annotated is set if it was copied from the annotation.
                      Then it ends when a user takes that off.
                    type: boolean
                  confirm:
                    description: Confirm makes it act as "confirm" instead of "off".
                    type: boolean
                  object:
                    description: Object goes by name, since Kyverno may replace it.
                    properties:
                      apiVersion:
                        type: string
                      kind:
                        type: string
                      name:
                        type: string
                      namespace:
                        type: string
                      uid:
                        description: |-
                          UID is a type that holds unique ID values, including UUIDs.  Because we
                          don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                          intent and helps make sure that UIDs and names do not get conflated.
                        type: string
                    required:
                    - apiVersion
                    - kind
                    - name
                    type: object
                  override:
                    description: Override is set if it counts only as far as gpol-reaper.io/overrides
                      lets an annotation. Those that earlier releases copied count
                      in full.
                    type: boolean
                required:
                - object
                type: object
              message:
                type: string
              overBudget:
                description: OverBudget is set when the sweep found more than the
                  policy's budget.
                type: boolean
              policy:
                description: PolicyRef names a GeneratingPolicy or, with a namespace,
                  a NamespacedGeneratingPolicy.
                properties:
                  generation:
                    description: Generation is the revision of the policy under which
                      the change was seen.
                    format: int64
                    type: integer
                  name:
                    type: string
                  namespace:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - name
                type: object
              reason:
                description: |-
                  Reason is MatchLost, TriggerDeleted, NoLongerGenerated, KyvernoDeletion, KeepRequested, KeptObjectGone or, for a repair, DownstreamLost, DownstreamMissing or DownstreamDrifted.
                  For what a command has done, it is PruneCommand, AdoptCommand or RepairCommand.
                type: string
              reviewedAt:
                description: ReviewedAt is when that review arrived.
                format: date-time
                type: string
              trigger:
                description: ObjectRef names a trigger or a downstream.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
              turned:
                description: Turned is the part of the policy that the trigger no
                  longer satisfies.
                properties:
                  expression:
                    description: Expression is the CEL expression or the selector.
                    type: string
                  field:
                    description: Field is its path, such as spec.matchConditions[0].
                    type: string
                  name:
                    description: Name is a condition's name.
                    type: string
                required:
                - field
                type: object
            required:
            - changedAt
            - evidence
            - policy
            - reason
            - trigger
            type: object
          status:
            default:
              phase: Pending
            description: CleanupStatus is what happened.
            properties:
              approvals:
                description: Approvals has who approved what, as the API server's
                  admission reviews named them.
                items:
                  description: Approval is one update that added to spec.approved.
                  properties:
                    at:
                      format: date-time
                      type: string
                    by:
                      type: string
                    uids:
                      items:
                        description: |-
                          UID is a type that holds unique ID values, including UUIDs.  Because we
                          don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                          intent and helps make sure that UIDs and names do not get conflated.
                        type: string
                      type: array
                  required:
                  - at
                  - by
                  - uids
                  type: object
                type: array
              attempts:
                description: Attempts counts the rounds of requests and deletes, and
                  sets the backoff.
                format: int32
                type: integer
              conditions:
                description: Conditions are Done, Held, Failed, Withdrawn and Finished,
                  which is Done or Withdrawn.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              downstreams:
                items:
                  description: DownstreamStatus is the fate of one object.
                  properties:
                    answer:
                      description: Answer is Accepted or Refused, for the last request
                        or delete. It is empty until that is known.
                      type: string
                    apiVersion:
                      type: string
                    approvedAt:
                      description: ApprovedAt is when an approval of it was first
                        seen.
                      format: date-time
                      type: string
                    deletedAt:
                      description: DeletedAt is when it first went after our request
                        or our delete. Unlike GoneAt it stays if the object comes
                        back.
                      format: date-time
                      type: string
                    difference:
                      description: Difference says how it differs, with a binding's
                        role and subjects. Unlike Message, it outlasts the repair.
                      type: string
                    enforced:
                      description: Enforced is set once enforce mode has held it against
                        Kyverno. Observe mode goes on doing that.
                      type: boolean
                    fields:
                      description: Fields are the paths in which it differs from what
                        its policy renders. There are at most 20, and no values.
                      items:
                        type: string
                      type: array
                    goneAt:
                      format: date-time
                      type: string
                    kind:
                      type: string
                    lostHold:
                      description: LostHold is set if it was deleted although it was
                        to stay.
                      properties:
                        at:
                          format: date-time
                          type: string
                        message:
                          type: string
                        reason:
                          description: Reason is why it was to stay.
                          type: string
                      required:
                      - at
                      - message
                      - reason
                      type: object
                    message:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    orphanedAt:
                      description: OrphanedAt is set if it became an orphan later
                        than the change. A delay counts from then.
                      format: date-time
                      type: string
                    outcome:
                      description: |-
                        Outcome is Pending, Deleted, Gone, Held, Kept, Failed or Restored.
                        For what a command has done, it is Pruned, Adopted, Replaced or Repaired.
                      type: string
                    protected:
                      description: Protected is set for a kind in --hold-kinds.
                      type: boolean
                    reason:
                      description: |-
                        Reason says why an object is deleted, held or kept. docs/reasons.md lists
                        every one, and a test keeps that page complete.
                      type: string
                    repair:
                      description: Repair names the Cleanup that has it generated
                        again.
                      type: string
                    returnedAs:
                      description: ReturnedAs is the UID that it had the last time.
                      type: string
                    returns:
                      description: Returns counts how often it was created again after
                        that.
                      format: int32
                      type: integer
                    tried:
                      description: Tried is set before the first request or delete
                        that covers the object. In a repair of drift, only a delete
                        sets it.
                      type: boolean
                    uid:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  - outcome
                  type: object
                type: array
              finishedAt:
                format: date-time
                type: string
              lastAttemptAt:
                format: date-time
                type: string
              message:
                type: string
              omittedSteps:
                description: OmittedSteps counts the steps that were cut from the
                  middle of the timeline.
                format: int32
                type: integer
              phase:
                description: Phase is Pending, Held, Done, Withdrawn, Failed or Kept.
                type: string
              reason:
                description: |-
                  Reason says why an object is deleted, held or kept. docs/reasons.md lists
                  every one, and a test keeps that page complete.
                type: string
              timeline:
                items:
                  description: Step is one line of the timeline.
                  properties:
                    at:
                      format: date-time
                      type: string
                    message:
                      type: string
                  required:
                  - at
                  - message
                  type: object
                type: array
              trigger:
                description: Trigger is spec.trigger in one string, for kubectl's
                  table.
                type: string
              unknownApprovals:
                description: UnknownApprovals are the entries of spec.approved that
                  name none of the downstreams.
                items:
                  description: |-
                    UID is a type that holds unique ID values, including UUIDs.  Because we
                    don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                    intent and helps make sure that UIDs and names do not get conflated.
                  type: string
                type: array
              updateRequests:
                items:
                  description: UpdateRequest records a request that was sent to Kyverno,
                    which deletes the original.
                  properties:
                    createdAt:
                      format: date-time
                      type: string
                    deleteDownstream:
                      type: boolean
                    finishedAt:
                      format: date-time
                      type: string
                    message:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    state:
                      description: State is Pending, Completed, Failed, TimedOut,
                        Cancelled or Unknown.
                      type: string
                    synchronize:
                      type: boolean
                    trigger:
                      description: Trigger is this Cleanup's entry in the request.
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                    triggers:
                      description: Triggers is how many triggers shared the request.
                      format: int32
                      type: integer
                  required:
                  - createdAt
                  - deleteDownstream
                  - name
                  - namespace
                  - state
                  - synchronize
                  - trigger
                  - triggers
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .status.reason
    - jsonPath: .spec.reason
    - jsonPath: .spec.policy.name
    - jsonPath: .spec.policy.namespace
    - jsonPath: .spec.trigger.kind
    - jsonPath: .spec.trigger.namespace
    - jsonPath: .spec.trigger.name
    served: true
    storage: true
    subresources:
      status: {}
