{{- define "gpol-reaper.clusterRules" -}}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [policies.kyverno.io]
  resources: [generatingpolicies, namespacedgeneratingpolicies, policyexceptions]
  verbs: [get, list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [{{ .Values.webhook.type }}webhookconfigurations]
  resourceNames: [gpol-reaper]
  verbs: [get, list, watch, patch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [kyverno-resource-validating-webhook-cfg]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [authorization.k8s.io]
  resources: [selfsubjectaccessreviews, subjectaccessreviews]
  verbs: [create]
- apiGroups: [kyverno.io]
  resources: [clusterpolicies, policies]
  verbs: [get, list, watch]
{{- if include "gpol-reaper.writesReports" . }}
{{ include "gpol-reaper.ownReports" "list, watch, update, delete" }}
- apiGroups: [wgpolicyk8s.io]
  resources: [policyreports]
  verbs: [create]
- apiGroups: [openreports.io]
  resources: [reports]
  verbs: [create]
{{- else }}
{{ include "gpol-reaper.ownReports" "list, delete" }}
{{- end }}
{{- if and .Values.dashboard.expose (not .Values.dashboard.trustProxy) }}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
{{- end }}
{{- end }}

{{- define "gpol-reaper.ownRules" -}}
- apiGroups: [gpol-reaper.io]
  resources: [cleanups]
  verbs: [create, get, list, watch, update, patch, delete]
- apiGroups: [gpol-reaper.io]
  resources: [cleanups/status]
  verbs: [get, update, patch]
{{- /* RBAC cannot limit create to a name. */}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [gpol-reaper]
  verbs: [get, update]
{{- if not .Values.certManager.enabled }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [gpol-reaper-self-signed]
  verbs: [get, update]
{{- end }}
{{- end }}

{{- /* Kyverno's version, flags and filters. Their objects' names depend on its release. */}}
{{- define "gpol-reaper.settingsRules" -}}
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch]
{{- end }}

{{- define "gpol-reaper.requestRules" -}}
- apiGroups: [kyverno.io]
  resources: [updaterequests]
  verbs: [create, get, list, watch, delete]
- apiGroups: [kyverno.io]
  resources: [updaterequests/status]
  verbs: [update, patch]
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpol-reaper
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpol-reaper.labels" . | nindent 4 }}
{{- $to := dict "root" . "account" "gpol-reaper" }}
{{- include "gpol-reaper.grant" (merge (dict "name" "gpol-reaper:core" "rules" (include "gpol-reaper.clusterRules" .)) $to) }}
{{- include "gpol-reaper.grant" (merge (dict "name" "gpol-reaper" "namespace" .Release.Namespace "rules" (include "gpol-reaper.ownRules" .)) $to) }}
{{- include "gpol-reaper.grant" (merge (dict "name" "gpol-reaper:update-requests" "namespace" .Values.kyvernoNamespace "rules" (include "gpol-reaper.requestRules" .)) $to) }}
{{- include "gpol-reaper.grant" (merge (dict "name" "gpol-reaper:kyverno-settings" "namespace" .Values.kyvernoNamespace "rules" (include "gpol-reaper.settingsRules" .)) $to) }}
{{- include "gpol-reaper.reach" $to }}
{{- if include "gpol-reaper.writesReports" . }}
{{- /* Kyverno's chart lets view, edit and admin read wgpolicyk8s.io, but not openreports.io. */}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpol-reaper:view-reports
  labels:
    {{- include "gpol-reaper.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [openreports.io]
    resources: [reports]
    verbs: [get, list, watch]
{{- end }}
