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
  # Nor are the gate's entries here, of which holds.gpol-reaper.io fails closed. The
  # server adds them to this object, with this address, so that they follow its flags
  # and Kyverno's version. They stay while it is down, and go with this object.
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
