{{- /* A template, because Helm never upgrades what is in crds/. */}}
{{- $crd := .Files.Get "files/gpol-reaper.io_cleanups.yaml" | fromYaml }}
{{- $metadata := dict "labels" (include "gpol-reaper.labels" . | fromYaml) }}
{{- if .Values.crds.keep }}
{{- $_ := set $metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false") }}
{{- end }}
{{- toYaml (merge $crd (dict "metadata" $metadata)) }}
