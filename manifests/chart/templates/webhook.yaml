{{- $path := ternary "/mutate" "/validate" (eq .Values.webhook.type "mutating") -}}
apiVersion: admissionregistration.k8s.io/v1
kind: {{ title .Values.webhook.type }}WebhookConfiguration
metadata:
  name: gpol-reaper
  labels:
    {{- include "gpol-reaper.labels" . | nindent 4 }}
  {{- if .Values.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/gpol-reaper
  {{- end }}
webhooks:
  # No rules, selector, conditions or caBundle: the server and cert-manager write
  # those, and an installer that never names a field never reverts it.
  # Nor is gate.gpol-reaper.io here. The server adds it whole, with this address,
  # so that it follows the binary and its flags, whichever chart is installed.
  - name: transitions.gpol-reaper.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    matchPolicy: Equivalent
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    clientConfig:
      {{- if .Values.webhook.url }}
      url: {{ print (trimSuffix "/" .Values.webhook.url) $path | quote }}
      {{- else }}
      service:
        name: gpol-reaper
        namespace: {{ .Release.Namespace | quote }}
        port: 443
        path: {{ $path }}
      {{- end }}
