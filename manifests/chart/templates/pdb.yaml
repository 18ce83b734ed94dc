{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gpol-reaper
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpol-reaper.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "gpol-reaper.selector" . | nindent 6 }}
{{- end }}
