rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: down only once the last replica is gone
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_leader{pod="a"}', values: 1x5 stale}
      - {series: 'gpol_reaper_leader{pod="b"}', values: 0x20 stale}
    alert_rule_test:
      - {alertname: GpolReaperDown, eval_time: 25m}
      - alertname: GpolReaperDown
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No replica of gpol-reaper is being scraped.
              description: Writes are not blocked, but orphans stay until a replica is back.
  - name: a takeover is quiet, a lasting vacancy is not
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_leader{pod="a"}', values: 1x5 0x40}
      - {series: 'gpol_reaper_leader{pod="b"}', values: 0x7 1x12 0x20}
    alert_rule_test:
      - {alertname: GpolReaperNoLeader, eval_time: 20m}
      - alertname: GpolReaperNoLeader
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No replica of gpol-reaper leads.
              description: Nothing is cleaned up. Check the Lease gpol-reaper and the replicas' logs.
  - name: two replicas report one failure, and a brief one is quiet
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_cleanups_failed{pod="a",instance="1",policy="p",reason="DeleteRefused"}', values: 2x30}
      - {series: 'gpol_reaper_cleanups_failed{pod="b",instance="2",policy="p",reason="DeleteRefused"}', values: 2x30}
      - {series: 'gpol_reaper_cleanups_failed{pod="a",policy="brief",reason="DeleteFailed"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: GpolReaperCleanupsFailing, eval_time: 14m}
      - alertname: GpolReaperCleanupsFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, policy: p, reason: DeleteRefused}
            exp_annotations:
              summary: Cleanups of the policy p fail with DeleteRefused.
              description: The dashboard and "kubectl get cleanups -o wide" name the cause.
  - name: holds alert, but not those of observe mode or a delay
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_cleanups_held{pod="a",policy="p",reason="OverBudget"}', values: 40x70}
      - {series: 'gpol_reaper_cleanups_held{pod="b",policy="p",reason="OverBudget"}', values: 40x70}
      - {series: 'gpol_reaper_cleanups_held{pod="a",policy="q",reason="ObserveMode"}', values: 3x70}
      - {series: 'gpol_reaper_cleanups_held{pod="a",policy="q",reason="Delayed"}', values: 3x70}
    alert_rule_test:
      - {alertname: GpolReaperCleanupsHeld, eval_time: 59m}
      - alertname: GpolReaperCleanupsHeld
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: info, policy: p, reason: OverBudget}
            exp_annotations:
              summary: Cleanups of the policy p are held for OverBudget.
              description: Review them on the dashboard, and release them with "gpol-reaper approve".
  - name: a lost hold alerts at once, and a tenant's hold on access within minutes
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_holds_lost{pod="a",policy="p",reason="ConfirmRequired"}', values: 1x5}
      - {series: 'gpol_reaper_cleanups_held{pod="a",policy="p",reason="UnapprovedOverride"}', values: 1x5}
      - {series: 'gpol_reaper_cleanups_held{pod="a",policy="q",reason="ProtectedKind"}', values: 1x5}
    alert_rule_test:
      - alertname: GpolReaperHoldLost
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: critical, policy: p, reason: ConfirmRequired}
            exp_annotations:
              summary: Objects of the policy p were deleted although they were to stay, for ConfirmRequired.
              description: The dashboard names them. Save what is still terminating, restore the rest, and delete the Cleanup to end this alert.
      - alertname: GpolReaperRevocationHeld
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, policy: p}
            exp_annotations:
              summary: An annotation that a tenant can set holds back access that the policy p has revoked.
              description: Release it with "gpol-reaper approve", or set gpol-reaper.io/overrides on the policy.
  - name: orphans that are kept on purpose are quiet
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_orphans{pod="a",policy="p",action="delete"}', values: 1x70}
      - {series: 'gpol_reaper_orphans{pod="a",policy="q",action="keep"}', values: 9x70}
    alert_rule_test:
      - {alertname: GpolReaperOrphansRemain, eval_time: 59m}
      - alertname: GpolReaperOrphansRemain
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, policy: p, action: delete}
            exp_annotations:
              summary: Orphans of the policy p are due for deletion, and still exist.
              description: The dashboard's Orphans page and "gpol-reaper audit" list them.
  - name: only the broken policy alerts
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_policy_errors{pod="a",policy="team/p"}', values: 1x20}
      - {series: 'gpol_reaper_policy_errors{pod="a",policy="q"}', values: 0x20}
    alert_rule_test:
      - {alertname: GpolReaperPolicyError, eval_time: 14m}
      - alertname: GpolReaperPolicyError
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, policy: team/p}
            exp_annotations:
              summary: The policy team/p has errors.
              description: Its orphans may be kept or held. The dashboard's Policies page has the messages.
  - name: several missing verbs are one alert
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_missing_permissions{pod="a",policy="p",resource="secrets",verb="list"}', values: 1x20}
      - {series: 'gpol_reaper_missing_permissions{pod="a",policy="p",resource="secrets",verb="delete"}', values: 1x20}
    alert_rule_test:
      - {alertname: GpolReaperPermissionMissing, eval_time: 14m}
      - alertname: GpolReaperPermissionMissing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, policy: p, resource: secrets}
            exp_annotations:
              summary: gpol-reaper lacks permissions on secrets, which the policy p needs.
              description: The dashboard's Policies page and "gpol-reaper rbac" print the rules to add.
  - name: only the replica that stopped sweeping alerts
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_last_sweep_timestamp_seconds{instance="a"}', values: 0+60x90}
      - {series: 'gpol_reaper_last_sweep_timestamp_seconds{instance="b"}', values: 60x90}
    alert_rule_test:
      - {alertname: GpolReaperSweepStale, eval_time: 70m}
      - alertname: GpolReaperSweepStale
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: The replica b has finished no recent sweep.
              description: It does not find the orphans that no event announces. Check its log.
  - name: completed and cancelled requests are quiet
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_update_requests_total{pod="a",policy="p",type="delete",state="Completed"}', values: 0+50x60}
      - {series: 'gpol_reaper_update_requests_total{pod="a",policy="p",type="delete",state="Cancelled"}', values: 0+5x60}
      - {series: 'gpol_reaper_update_requests_total{pod="a",policy="p",type="delete",state="TimedOut"}', values: 0x20 0+2x40}
    alert_rule_test:
      - {alertname: GpolReaperUpdateRequestsFailing, eval_time: 20m}
      - alertname: GpolReaperUpdateRequestsFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Kyverno fails or ignores gpol-reaper's UpdateRequests.
              description: Cleanups are slower and repairs do not work. Check Kyverno's background controller.
  - name: admission turns slow
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_admission_duration_seconds_bucket{pod="a",le="0.05"}', values: 0+100x20 2090+90x40}
      - {series: 'gpol_reaper_admission_duration_seconds_bucket{pod="a",le="0.25"}', values: 0+100x60}
      - {series: 'gpol_reaper_admission_duration_seconds_bucket{pod="a",le="+Inf"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: GpolReaperAdmissionSlow, eval_time: 20m}
      - alertname: GpolReaperAdmissionSlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: More than 1% of admission reviews take over 50 ms.
              description: Updates of triggers wait that long. Look for CPU throttling, or a costly condition in a policy.
  - name: one burst of dropped reviews is quiet
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_reviews_dropped_total{pod="a"}', values: 0x4 500x25 500+10x30}
    alert_rule_test:
      - {alertname: GpolReaperReviewsDropped, eval_time: 21m}
      - alertname: GpolReaperReviewsDropped
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: gpol-reaper keeps dropping admission reviews because its queue is full.
              description: The watch still finds the changes, but their Cleanups do not say who made them.
  - name: a gate that keeps failing open alerts, but not one that did so once
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_gate_reviews_total{job="often",pod="a",operation="DELETE",result="failed-open"}', values: 0+1x30}
      - {series: 'gpol_reaper_gate_reviews_total{job="often",pod="b",operation="CREATE",result="failed-open"}', values: 0+1x30}
      - {series: 'gpol_reaper_gate_reviews_total{job="once",pod="a",operation="DELETE",result="failed-open"}', values: 0x14 5x15}
      - {series: 'gpol_reaper_gate_reviews_total{job="once",pod="a",operation="DELETE",result="refused"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: GpolReaperGateFailingOpen, eval_time: 14m}
      - alertname: GpolReaperGateFailingOpen
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: often}
            exp_annotations:
              summary: The gate keeps letting Kyverno's writes through because it cannot decide.
              description: A wanted object can lose its data, and an orphan can come back. Check the replicas' logs and permissions.
  - name: a stall alerts whatever its reason is at the moment
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_cleanups_stalled{pod="a",policy="p",reason="IndexNotReady"}', values: 1x5 stale}
      - {series: 'gpol_reaper_cleanups_stalled{pod="a",policy="p",reason="Missing"}', values: _x5 1x20}
    alert_rule_test:
      - {alertname: GpolReaperCleanupsStalled, eval_time: 9m}
      - alertname: GpolReaperCleanupsStalled
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, policy: p}
            exp_annotations:
              summary: Cleanups of the policy p do not move.
              description: Their orphans stay, or their repairs wait. The dashboard and "kubectl get cleanups -o wide" say what they wait for.
  - name: GpolReaperObjectsMissing waits 30m
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_missing{pod="a",policy="p",reason="SourceMissing"}', values: 2x90}
    alert_rule_test:
      - {alertname: GpolReaperObjectsMissing, eval_time: 29m}
      - alertname: GpolReaperObjectsMissing
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, policy: p, reason: SourceMissing}
            exp_annotations:
              summary: Objects that the policy p should generate are missing, for SourceMissing.
              description: The dashboard's Missing page and "gpol-reaper audit" list them.
  - name: GpolReaperObjectsUnadopted waits 1h
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_unadopted{pod="a",policy="p",reason="ClusterPolicyGone"}', values: 2x90}
      - {series: 'gpol_reaper_unadopted{pod="a",policy="q",reason="ClusterPolicyExists"}', values: 2x90}
    alert_rule_test:
      - {alertname: GpolReaperObjectsUnadopted, eval_time: 59m}
      - alertname: GpolReaperObjectsUnadopted
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, policy: p, reason: ClusterPolicyGone}
            exp_annotations:
              summary: Objects that the policy p wants are not its own, for ClusterPolicyGone.
              description: It neither updates nor removes them. "gpol-reaper adopt" hands them over.
  - name: GpolReaperLeftovers waits 1h
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_leftovers{pod="a",policy="p",reason="ClusterPolicyGone"}', values: 2x90}
    alert_rule_test:
      - {alertname: GpolReaperLeftovers, eval_time: 59m}
      - alertname: GpolReaperLeftovers
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, policy: p, reason: ClusterPolicyGone}
            exp_annotations:
              summary: The deleted policy p has left objects that no policy wants.
              description: Whatever they grant is still granted. "gpol-reaper prune" deletes them.
  - name: GpolReaperOrphansKept waits 1h
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_orphans{pod="a",policy="p",action="keep"}', values: 2x90}
      - {series: 'gpol_reaper_orphans{pod="a",policy="q",action="hold"}', values: 2x90}
    alert_rule_test:
      - {alertname: GpolReaperOrphansKept, eval_time: 59m}
      - alertname: GpolReaperOrphansKept
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: info, policy: p, action: keep}
            exp_annotations:
              summary: Orphans of the policy p will not be deleted.
              description: Its cleanup is off, or it is gone or not synchronized. The dashboard's Orphans page says which.
  - name: GpolReaperDisconnected waits 1m
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_connected{instance="a"}', values: 0x90}
      - {series: 'gpol_reaper_connected{instance="b"}', values: 1x90}
    alert_rule_test:
      - {alertname: GpolReaperDisconnected, eval_time: 0m}
      - alertname: GpolReaperDisconnected
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The replica a cannot reach the API server.
              description: It cleans nothing, and its pages and gauges are out of date. Check the network and its log.
  - name: GpolReaperFindingsOutdated waits 3m
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_findings_timestamp_seconds{instance="a"}', values: 1x90}
      - {series: 'gpol_reaper_findings_timestamp_seconds{instance="b"}', values: 1+60x90}
    alert_rule_test:
      - {alertname: GpolReaperFindingsOutdated, eval_time: 4m}
      - alertname: GpolReaperFindingsOutdated
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The findings of the replica a are not current.
              description: A watch is not up to date, or the replica cannot keep up. The top of its dashboard says which.
  - name: GpolReaperResourcesUnseen waits 15m
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_unseen_resources{pod="a"}', values: 2x90}
    alert_rule_test:
      - {alertname: GpolReaperResourcesUnseen, eval_time: 14m}
      - alertname: GpolReaperResourcesUnseen
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A resource that a policy needs cannot be listed.
              description: Its orphans are neither known nor cleaned. The dashboard names it.
  - name: drift that is repaired is quiet, drift that lasts is not, whatever its reason
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_drifted{pod="a", policy="mended", reason="Drifted"}', values: 20x5 stale}
      - {series: 'gpol_reaper_drifted{pod="a", policy="p", reason="Drifted"}', values: 1x9 stale}
      - {series: 'gpol_reaper_drifted{pod="a", policy="p", reason="ChangedBack"}', values: _x10 1x20}
      - {series: 'gpol_reaper_drifted{pod="b", policy="p", reason="ChangedBack"}', values: _x10 1x20}
    alert_rule_test:
      - {alertname: GpolReaperObjectsDrifted, eval_time: 14m}
      - alertname: GpolReaperObjectsDrifted
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, policy: p}
            exp_annotations:
              summary: Objects of the policy p differ from what it renders.
              description: They may grant access that was revoked. The dashboard's Drifted page and "gpol-reaper diff" show how.
  - name: the requests that fail before a replacement are quiet, later ones are not
    interval: 1m
    input_series:
      - {series: 'gpol_reaper_update_requests_total{pod="a", policy="p", type="generate", state="Failed"}', values: 1x5 21x30 41x20}
      - {series: 'gpol_reaper_drift_repairs_total{pod="a", policy="p", outcome="Replaced"}', values: _x6 20x60}
      - {series: 'gpol_reaper_drift_repairs_total{pod="a", policy="other", outcome="Replaced"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: GpolReaperUpdateRequestsFailing, eval_time: 13m}
      - {alertname: GpolReaperUpdateRequestsFailing, eval_time: 22m}
      - alertname: GpolReaperUpdateRequestsFailing
        eval_time: 44m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Kyverno fails or ignores gpol-reaper's UpdateRequests.
              description: Cleanups are slower and repairs do not work. Check Kyverno's background controller.
