{{/* Names are fixed: a cluster has one gpol-reaper, and the binary knows its objects by name. */}}

{{- define "gpol-reaper.labels" -}}
app.kubernetes.io/name: gpol-reaper
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "gpol-reaper.selector" -}}
app.kubernetes.io/name: gpol-reaper
app.kubernetes.io/component: server
{{- end }}

{{/*
A released chart has its image's digest in an annotation. As a value, it would
win over the user's tag, and `helm upgrade --reuse-values` would keep the old one.
*/}}
{{- define "gpol-reaper.image" -}}
{{- $released := "" -}}
{{- with .Chart.Annotations -}}
{{- $released = index . "gpol-reaper.io/image" | default "" -}}
{{- end -}}
{{- with .Values.image -}}
{{- $tagged := print .repository ":" (.tag | default $.Chart.AppVersion) -}}
{{- if .digest -}}
{{ .repository }}@{{ .digest }}
{{- else if hasPrefix (print $tagged "@") $released -}}
{{ $released }}
{{- else -}}
{{ $tagged }}
{{- end -}}
{{- end -}}
{{- end }}

{{/* What the pods of the servers and of the uninstall Job share. */}}
{{- define "gpol-reaper.pod" -}}
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $field }}
{{ toYaml (dict $field .) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "gpol-reaper.container" -}}
image: {{ include "gpol-reaper.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- $env := .Values.extraEnv | default list }}
{{- $names := list }}
{{- range $env }}
{{- $names = append $names .name }}
{{- end }}
{{- if and (dig "limits" "memory" "" (.Values.resources | default dict)) (not (has "GOMEMLIMIT" $names)) }}
{{- $env = prepend $env (dict "name" "GOMEMLIMIT" "valueFrom" (dict "resourceFieldRef" (dict "resource" "limits.memory" "divisor" "1"))) }}
{{- end }}
{{- with $env }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
