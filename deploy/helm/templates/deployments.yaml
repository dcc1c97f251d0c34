{{- range $role := include "pombo.roles" . | splitList " " }}
{{- $own := index $.Values $role }}
{{- $context := dict "root" $ "role" $role }}
{{- $args := list (ternary "process" $role (eq $role "processors")) "--host=0.0.0.0" "--port=8080" "--metrics-port=9464" }}
{{- /* A processor needs up to 45 s, so that its webhook attempts end and none is repeated. */}}
{{- $graceSeconds := ternary 60 (add 25 ($own.drainSeconds | default 0)) (eq $role "processors") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pombo.metadata" $context | nindent 2 }}
spec:
  {{- if not (kindIs "invalid" $own.replicas) }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "pombo.selector" $context | nindent 6 }}
  template:
    {{- include "pombo.pod" (dict "root" $ "role" $role "args" $args "graceSeconds" $graceSeconds) | nindent 4 }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
          {{- /* Only the start waits for /health: an outage fails it in every pod at once, and they still have work to do. */}}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /live, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          livenessProbe:
            httpGet: {path: /live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with $own.drainSeconds }}
          lifecycle:
            preStop:
              exec: {command: [sleep, {{ quote . }}]}
          {{- end }}
{{- end }}
