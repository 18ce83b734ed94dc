{{- if .Values.certManager.enabled }}
{{- if not .Values.certManager.issuerRef }}
# A long-lived CA signs the serving certificate, so that a renewal does not
# change the CA bundle while pods still serve the old one.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: gpol-reaper-root
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpol-reaper.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: gpol-reaper-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpol-reaper.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: gpol-reaper-ca
  secretName: gpol-reaper-ca
  duration: 87600h0m0s
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Never
  issuerRef:
    kind: Issuer
    name: gpol-reaper-root
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: gpol-reaper
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpol-reaper.labels" . | nindent 4 }}
spec:
  ca:
    secretName: gpol-reaper-ca
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: gpol-reaper
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpol-reaper.labels" . | nindent 4 }}
spec:
  secretName: gpol-reaper-tls
  {{- $host := (urlParse .Values.webhook.url).hostname }}
  {{- $isIP := regexMatch "^[0-9.]+$|:" $host }}
  dnsNames:
    - gpol-reaper.{{ .Release.Namespace }}.svc
    {{- if and $host (not $isIP) }}
    - {{ quote $host }}
    {{- end }}
  {{- if $isIP }}
  ipAddresses:
    - {{ quote $host }}
  {{- end }}
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    {{- toYaml (.Values.certManager.issuerRef | default (dict "kind" "Issuer" "name" "gpol-reaper")) | nindent 4 }}
{{- end }}
