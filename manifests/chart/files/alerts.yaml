# Every replica reports the same cluster, so gauges are merged with max.
groups:
  - name: gpol-reaper
    rules:
      - alert: GpolReaperDown
        expr: absent(gpol_reaper_leader)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No replica of gpol-reaper is being scraped.
          description: Writes are not blocked, but orphans stay until a replica is back.
      - alert: GpolReaperNoLeader
        expr: max without (instance, pod) (gpol_reaper_leader) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No replica of gpol-reaper leads.
          description: Nothing is cleaned up. Check the Lease gpol-reaper and the replicas' logs.
      - alert: GpolReaperCleanupsFailing
        expr: max without (instance, pod) (gpol_reaper_cleanups_failed) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Cleanups of the policy {{ $labels.policy }} fail with {{ $labels.reason }}.
          description: The dashboard and "kubectl get cleanups -o wide" name the cause.
      - alert: GpolReaperCleanupsStalled
        expr: max without (instance, pod, reason) (gpol_reaper_cleanups_stalled) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Cleanups of the policy {{ $labels.policy }} do not move.
          description: Their orphans stay, or their repairs wait. The dashboard and "kubectl get cleanups -o wide" say what they wait for.
      - alert: GpolReaperCleanupsHeld
        expr: max without (instance, pod) (gpol_reaper_cleanups_held{reason!~"ObserveMode|Delayed|UnapprovedOverride"}) > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: Cleanups of the policy {{ $labels.policy }} are held for {{ $labels.reason }}.
          description: Review them on the dashboard, and release them with "gpol-reaper approve".
      - alert: GpolReaperHoldLost
        expr: max without (instance, pod) (gpol_reaper_holds_lost) > 0
        labels:
          severity: critical
        annotations:
          summary: Objects of the policy {{ $labels.policy }} were deleted although they were to stay, for {{ $labels.reason }}.
          description: The dashboard names them. Save what is still terminating, restore the rest, and delete the Cleanup to end this alert.
      - alert: GpolReaperRevocationHeld
        expr: max without (instance, pod, reason) (gpol_reaper_cleanups_held{reason="UnapprovedOverride"}) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: An annotation that a tenant can set holds back access that the policy {{ $labels.policy }} has revoked.
          description: Release it with "gpol-reaper approve", or set gpol-reaper.io/overrides on the policy.
      - alert: GpolReaperOrphansRemain
        expr: max without (instance, pod) (gpol_reaper_orphans{action="delete"}) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Orphans of the policy {{ $labels.policy }} are due for deletion, and still exist.
          description: The dashboard's Orphans page and "gpol-reaper audit" list them.
      - alert: GpolReaperPolicyError
        expr: max without (instance, pod) (gpol_reaper_policy_errors) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The policy {{ $labels.policy }} has errors.
          description: Its orphans may be kept or held. The dashboard's Policies page has the messages.
      - alert: GpolReaperPermissionMissing
        expr: max without (instance, pod, verb) (gpol_reaper_missing_permissions) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: gpol-reaper lacks permissions on {{ $labels.resource }}, which the policy {{ $labels.policy }} needs.
          description: The dashboard's Policies page and "gpol-reaper rbac" print the rules to add.
      # Raise the threshold if --sweep-interval is above 30m.
      - alert: GpolReaperSweepStale
        expr: time() - gpol_reaper_last_sweep_timestamp_seconds > 3600
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The replica {{ $labels.instance }} has finished no recent sweep.
          description: It does not find the orphans that no event announces. Check its log.
      # Before a replacement, a request is meant to fail on an immutable field. So failed
      # generating requests do not count under a policy that has just had one, or holds one.
      - alert: GpolReaperUpdateRequestsFailing
        expr: |
          sum without (instance, pod, policy, type, state) (
            increase(gpol_reaper_update_requests_total{state=~"Failed|TimedOut"}[15m])
            unless (
              gpol_reaper_update_requests_total{type="generate", state="Failed"}
              and ignoring (instance, pod, type, state, outcome) (
                gpol_reaper_drift_repairs_total{outcome=~"Replaced|Held"}
                unless gpol_reaper_drift_repairs_total == gpol_reaper_drift_repairs_total offset 15m
              )
            )
          ) > 3
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Kyverno fails or ignores gpol-reaper's UpdateRequests.
          description: Cleanups are slower and repairs do not work. Check Kyverno's background controller.
      - alert: GpolReaperAdmissionSlow
        expr: histogram_quantile(0.99, sum without (instance, pod) (rate(gpol_reaper_admission_duration_seconds_bucket[5m]))) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: More than 1% of admission reviews take over 50 ms.
          description: Updates of triggers wait that long. Look for CPU throttling, or a costly condition in a policy.
      - alert: GpolReaperReviewsDropped
        expr: sum without (instance, pod) (increase(gpol_reaper_reviews_dropped_total[10m])) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: gpol-reaper keeps dropping admission reviews because its queue is full.
          description: The watch still finds the changes, but their Cleanups do not say who made them.
      - alert: GpolReaperGateFailingOpen
        expr: sum without (instance, pod, operation, result) (increase(gpol_reaper_gate_reviews_total{result="failed-open"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The gate keeps letting Kyverno's writes through because it cannot decide.
          description: A wanted object can lose its data, and an orphan can come back. Check the replicas' logs and permissions.
      - alert: GpolReaperObjectsMissing
        expr: max without (instance, pod) (gpol_reaper_missing) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Objects that the policy {{ $labels.policy }} should generate are missing, for {{ $labels.reason }}.
          description: The dashboard's Missing page and "gpol-reaper audit" list them.
      # Without the reason, so that a repair which goes from one to another does not start the wait again.
      - alert: GpolReaperObjectsDrifted
        expr: max without (instance, pod, reason) (gpol_reaper_drifted) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Objects of the policy {{ $labels.policy }} differ from what it renders.
          description: They may grant access that was revoked. The dashboard's Drifted page and "gpol-reaper diff" show how.
      - alert: GpolReaperObjectsUnadopted
        expr: max without (instance, pod) (gpol_reaper_unadopted{reason!="ClusterPolicyExists"}) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Objects that the policy {{ $labels.policy }} wants are not its own, for {{ $labels.reason }}.
          description: It neither updates nor removes them. "gpol-reaper adopt" hands them over.
      - alert: GpolReaperLeftovers
        expr: max without (instance, pod) (gpol_reaper_leftovers) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The deleted policy {{ $labels.policy }} has left objects that no policy wants.
          description: Whatever they grant is still granted. "gpol-reaper prune" deletes them.
      - alert: GpolReaperOrphansKept
        expr: max without (instance, pod) (gpol_reaper_orphans{action="keep"}) > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: Orphans of the policy {{ $labels.policy }} will not be deleted.
          description: Its cleanup is off, or it is gone or not synchronized. The dashboard's Orphans page says which.
      - alert: GpolReaperDisconnected
        expr: gpol_reaper_connected == 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The replica {{ $labels.instance }} cannot reach the API server.
          description: It cleans nothing, and its pages and gauges are out of date. Check the network and its log.
      - alert: GpolReaperFindingsOutdated
        expr: time() - gpol_reaper_findings_timestamp_seconds > 120 and gpol_reaper_findings_timestamp_seconds > 0
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: The findings of the replica {{ $labels.instance }} are not current.
          description: A watch is not up to date, or the replica cannot keep up. The top of its dashboard says which.
      - alert: GpolReaperResourcesUnseen
        expr: max without (instance, pod) (gpol_reaper_unseen_resources) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A resource that a policy needs cannot be listed.
          description: Its orphans are neither known nor cleaned. The dashboard names it.
