{{- define "gpol-reaper.uninstallRules" -}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [gpol-reaper]
  verbs: [delete]
{{ include "gpol-reaper.ownReports" "list, delete" }}
{{- end }}

{{- define "gpol-reaper.uninstallOwnRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [gpol-reaper]
  verbs: [get]
- apiGroups: [gpol-reaper.io]
  resources: [cleanups]
  verbs: [list]
{{- end }}

{{- define "gpol-reaper.uninstallRequestRules" -}}
- apiGroups: [kyverno.io]
  resources: [updaterequests]
  verbs: [list, delete]
{{- end }}

{{- if .Values.uninstallJob.enabled }}
{{- /*
After the delete, because a running server could send another request. The
servers' account is gone by then, so the Job brings its own.
*/}}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $name := "gpol-reaper-uninstall" }}
{{- $to := dict "root" . "account" $name "annotations" $hook }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpol-reaper.labels" . | nindent 4 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
{{- include "gpol-reaper.grant" (merge (dict "name" (print $name ":core") "rules" (include "gpol-reaper.uninstallRules" .)) $to) }}
{{- include "gpol-reaper.grant" (merge (dict "name" $name "namespace" .Release.Namespace "rules" (include "gpol-reaper.uninstallOwnRules" .)) $to) }}
{{- include "gpol-reaper.grant" (merge (dict "name" (print $name ":update-requests") "namespace" .Values.kyvernoNamespace "rules" (include "gpol-reaper.uninstallRequestRules" .)) $to) }}
{{- include "gpol-reaper.reach" $to }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpol-reaper.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook-weight: "1"
    {{- toYaml $hook | nindent 4 }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 280
  template:
    metadata:
      labels:
        {{- toYaml (merge (dict "app.kubernetes.io/component" "uninstall") (include "gpol-reaper.labels" . | fromYaml) .Values.podLabels) | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "gpol-reaper.pod" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "gpol-reaper.container" . | nindent 10 }}
          args:
            - uninstall
            - --namespace={{ .Release.Namespace }}
            - --kyverno-namespace={{ .Values.kyvernoNamespace }}
{{- end }}
