apiVersion: v1
kind: Service
metadata:
  name: gpol-reaper
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpol-reaper.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "gpol-reaper.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
    - name: metrics
      port: 8080
      targetPort: http
{{- if .Values.dashboard.expose }}
---
apiVersion: v1
kind: Service
metadata:
  name: gpol-reaper-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpol-reaper.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "gpol-reaper.selector" . | nindent 4 }}
  ports:
    - name: dashboard
      port: 8090
      targetPort: dashboard
{{- end }}
