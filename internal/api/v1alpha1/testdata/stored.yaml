# A Cleanup with every field, as clusters store it. Add to this file; never change what is here.
apiVersion: gpol-reaper.io/v1alpha1
kind: Cleanup
metadata: {name: access-3b4a4bfe80b6, namespace: gpol-reaper}
spec:
  policy: {namespace: team, name: access, uid: p1, generation: 2}
  trigger: {apiVersion: v1, kind: ServiceAccount, namespace: team, name: app, uid: t1}
  reason: MatchLost
  message: condition "opted-in" is false
  turned: {field: "spec.matchConditions[0]", name: opted-in, expression: "object.metadata.labels.k == 'on'"}
  evidence: Witnessed
  changedAt: "2026-12-25T12:00:00.000001Z"
  changedBy: system:serviceaccount:team:deployer
  reviewedAt: "2026-12-25T11:59:59.999999Z"
  fromResourceVersion: "7"
  overBudget: true
  downstreams: [{apiVersion: v1, kind: ConfigMap, namespace: team, name: settings, uid: d1}]
  approved: [d1]
status:
  phase: Done
  reason: TriggerUnmatched
  message: deleted 1 of 1 downstreams
  trigger: ServiceAccount team/app
  attempts: 3
  lastAttemptAt: "2026-12-25T12:00:00.200000Z"
  finishedAt: "2026-12-25T12:00:02.300000Z"
  downstreams:
    - apiVersion: v1
      kind: ConfigMap
      namespace: team
      name: settings
      uid: d1
      outcome: Deleted
      reason: TriggerUnmatched
      message: its trigger no longer matches
      tried: true
      returns: 1
      returnedAs: d2
      goneAt: "2026-12-25T12:00:00.300000Z"
  updateRequests:
    - namespace: kyverno
      name: gpol-reaper-mj8r5b565x
      deleteDownstream: true
      synchronize: true
      trigger: {apiVersion: v1, kind: ServiceAccount, namespace: team, name: app, uid: t1}
      triggers: 1
      state: Cancelled
      message: it was taken back
      createdAt: "2026-12-25T12:00:00.020000Z"
      finishedAt: "2026-12-25T12:00:00.040000Z"
  timeline: [{at: "2026-12-25T12:00:00.020000Z", message: Wrote UpdateRequest gpol-reaper-mj8r5b565x}]
