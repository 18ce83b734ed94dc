# values.schema.json checks these. docs/configuration.md explains the flags that they set.

image:
  # A released chart names its release's image here, and pins it by digest
  # unless you choose another. From source, build one and point this at it.
  repository: gpol-reaper
  # Defaults to the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Every replica answers admission; one leads and deletes.
replicas: 2

# enforce deletes; observe only records what it would delete.
mode: enforce
# What Kyverno may be refused. all: to recreate an orphan, and to delete what is
# wanted or was asked to be kept. recreation: only the first. "off": nothing.
gate: all
# Whether gpol-reaper.io/cleanup counts on a trigger or a downstream, where a
# tenant can set it: allow or deny, unless its policy has gpol-reaper.io/overrides.
# Left empty, it cannot keep access that Kyverno revokes.
overrides: ""
# What happens to a downstream that differs from what its policy renders, unless
# that has gpol-reaper.io/drift: repair, report or "off".
drift: repair
# How long an orphan is kept, unless its policy has gpol-reaper.io/delay.
delay: 0s
kyvernoNamespace: kyverno
# The account of Kyverno's background controller: the only one that the gate sees.
# If empty or kyverno-background-controller, it is read from Kyverno's Deployment.
kyvernoServiceAccount: ""
sweepInterval: 5m
# How long a stopping pod keeps answering while it leaves the Service.
shutdownDelay: 5s
logLevel: info
# json or text.
logFormat: json
# More flags for `gpol-reaper serve`. The last value of a flag wins.
extraArgs: []
extraEnv: []

# A PolicyReport in each namespace that has findings. false removes them.
policyReports:
  enabled: true

webhook:
  # validating or mutating. It never patches either way.
  type: validating
  port: 9443
  # For updates of triggers. The gate's is always 3.
  timeoutSeconds: 2
  # A base URL that the API server calls instead of the Service.
  url: ""

certManager:
  # false: the servers sign their own certificate and share it in a Secret.
  enabled: true
  # An issuer of yours, which must fill in ca.crt. Empty: a CA of the chart's.
  issuerRef: {}

rbac:
  # kyverno: what Kyverno's background controller can reach, plus `rules`.
  # least-privilege: `rules` alone; `gpol-reaper rbac -o values` prints them.
  # What a policy looks up needs list and watch, or only a sweep sees it change.
  mode: kyverno
  rules: []
  # The ClusterRoles that mode kyverno takes over.
  kyvernoRoleSelectors:
    # Roles that you wrote for Kyverno.
    - matchLabels:
        rbac.kyverno.io/aggregate-to-background-controller: "true"
    # Roles from Kyverno's chart, which hold its extraResources. They also allow
    # writing Kyverno's policies: drop this one if you set no extraResources.
    - matchLabels:
        app.kubernetes.io/component: background-controller
        app.kubernetes.io/instance: kyverno
        app.kubernetes.io/part-of: kyverno

dashboard:
  # false: on the pod's loopback, for kubectl port-forward.
  # true: behind the Service gpol-reaper-dashboard, asking for a bearer token.
  expose: false
  # With expose: ask for no token, because a proxy in front authenticates.
  trustProxy: false

crds:
  # Keep the CRD, and so the history, on uninstall.
  keep: true

# After an uninstall, a Job removes our finalizers, UpdateRequests and reports.
uninstallJob:
  enabled: true

# For the servers and the Job.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 512Mi

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Each gets the pods' label selector unless it has its own.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}

podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

networkPolicy:
  enabled: false
  # NetworkPolicy peers for each port. An empty list admits anyone.
  webhookFrom: []
  metricsFrom: []
  dashboardFrom: []
  # Egress rules. An empty list leaves egress alone.
  egress: []

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}

grafanaDashboard:
  enabled: false
  # What Grafana's sidecar looks for on a ConfigMap.
  labels:
    grafana_dashboard: "1"
