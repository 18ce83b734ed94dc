apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpol-reaper
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpol-reaper.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "gpol-reaper.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- toYaml (merge (include "gpol-reaper.selector" . | fromYaml) (include "gpol-reaper.labels" . | fromYaml) .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: gpol-reaper
      {{- include "gpol-reaper.pod" . | nindent 6 }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        {{- $ours := dict "labelSelector" (dict "matchLabels" (include "gpol-reaper.selector" $ | fromYaml)) }}
        - {{ toYaml (ternary . (merge $ours .) (hasKey . "labelSelector")) | nindent 10 | trim }}
        {{- end }}
      {{- end }}
      containers:
        - name: gpol-reaper
          {{- include "gpol-reaper.container" . | nindent 10 }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --kyverno-namespace={{ .Values.kyvernoNamespace }}
            - --mode={{ .Values.mode }}
            {{- /* --reuse-values from an older chart brings none of these four. YAML reads a bare off as false. */}}
            {{- if hasKey .Values "gate" }}
            - --gate={{ .Values.gate | default "off" }}
            {{- end }}
            {{- if hasKey .Values "drift" }}
            - --drift={{ .Values.drift | default "off" }}
            {{- end }}
            {{- with .Values.overrides }}
            - --overrides={{ . }}
            {{- end }}
            {{- with .Values.delay }}
            - --delay={{ . }}
            {{- end }}
            {{- /* --reuse-values brings an older chart's default, which nobody chose. The server falls back on that name anyway. */}}
            {{- if and .Values.kyvernoServiceAccount (ne .Values.kyvernoServiceAccount "kyverno-background-controller") }}
            - --kyverno-service-account={{ .Values.kyvernoServiceAccount }}
            {{- end }}
            {{- if not (include "gpol-reaper.writesReports" .) }}
            - --policy-reports=false
            {{- end }}
            - --sweep-interval={{ .Values.sweepInterval }}
            - --shutdown-delay={{ .Values.shutdownDelay }}
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            - --http-addr=:8080
            - --webhook-addr=:{{ .Values.webhook.port }}
            - --webhook-type={{ .Values.webhook.type }}
            - --webhook-preinstalled
            {{- with .Values.webhook.url }}
            - {{ print "--webhook-url=" . | quote }}
            {{- end }}
            {{- if .Values.certManager.enabled }}
            - --cert-dir=/tls
            {{- end }}
            - --dashboard-addr={{ if not .Values.dashboard.expose }}127.0.0.1{{ end }}:8090
            {{- if and .Values.dashboard.expose .Values.dashboard.trustProxy }}
            - --dashboard-trust-proxy
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - name: webhook
              containerPort: {{ .Values.webhook.port }}
            - name: http
              containerPort: 8080
            - name: dashboard
              containerPort: 8090
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
      {{- if .Values.certManager.enabled }}
          volumeMounts:
            - name: tls
              mountPath: /tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: gpol-reaper-tls
      {{- end }}
