{{/*
One role and its binding. Takes a dict: root, name, account, and either rules
(YAML text) or selectors; namespace makes it a Role; annotations are optional.
*/}}
{{- define "gpol-reaper.grant" -}}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "gpol-reaper.grantMetadata" . }}
{{- if .selectors }}
{{- /* No rules, not even empty ones: they are the aggregation controller's. */}}
aggregationRule:
  clusterRoleSelectors:
    {{- toYaml .selectors | nindent 4 }}
{{- else }}
rules:
  {{- .rules | nindent 2 }}
{{- end }}
{{- include "gpol-reaper.binding" (merge (dict "kind" $kind "role" .name) .) }}
{{- end }}

{{- define "gpol-reaper.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
{{ include "gpol-reaper.grantMetadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .role }}
subjects:
  - kind: ServiceAccount
    name: {{ .account }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- define "gpol-reaper.grantMetadata" -}}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "gpol-reaper.labels" .root | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/*
Access to triggers, lookups and downstreams, which the servers and the
uninstall Job both need. Takes a dict: root, account, annotations.
*/}}
{{- define "gpol-reaper.reach" -}}
{{- $rbac := .root.Values.rbac }}
{{- if eq $rbac.mode "kyverno" }}
{{- include "gpol-reaper.grant" (merge (dict "name" (print .account ":defaults") "rules" (include "gpol-reaper.defaultKinds" .)) .) }}
{{- include "gpol-reaper.binding" (merge (dict "name" (print .account ":view") "kind" "ClusterRole" "role" "view") .) }}
{{- if $rbac.kyvernoRoleSelectors }}
{{- include "gpol-reaper.grant" (merge (dict "name" (print .account ":kyverno") "selectors" $rbac.kyvernoRoleSelectors) .) }}
{{- end }}
{{- end }}
{{- if $rbac.rules }}
{{- include "gpol-reaper.grant" (merge (dict "name" (print .account ":rules") "rules" (toYaml $rbac.rules)) .) }}
{{- end }}
{{- end }}

{{/*
The kinds that Kyverno may generate as it comes. It cannot read them all; we must.
update only serves to take off the finalizer that an earlier release may have left.
*/}}
{{- define "gpol-reaper.defaultKinds" -}}
- apiGroups: [""]
  resources: [configmaps, limitranges, resourcequotas]
  verbs: [get, list, watch, update, delete]
- apiGroups: [networking.k8s.io]
  resources: [ingressclasses, ingresses, networkpolicies]
  verbs: [get, list, watch, update, delete]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings, roles]
  verbs: [get, list, watch, update, delete]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims, resourceclaimtemplates]
  verbs: [get, list, watch, update, delete]
{{- end }}

{{/* Empty for no. --reuse-values from an older chart brings no policyReports. */}}
{{- define "gpol-reaper.writesReports" -}}
{{- if dig "enabled" true (.Values.policyReports | default dict) }}yes{{ end }}
{{- end }}

{{/* Rules for the reports of our name, in either API. Takes the verbs. */}}
{{- define "gpol-reaper.ownReports" -}}
- apiGroups: [wgpolicyk8s.io]
  resources: [policyreports]
  resourceNames: [gpol-reaper]
  verbs: [{{ . }}]
- apiGroups: [openreports.io]
  resources: [reports]
  resourceNames: [gpol-reaper]
  verbs: [{{ . }}]
{{- end }}
