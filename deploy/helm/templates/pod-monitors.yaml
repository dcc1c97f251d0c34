{{- if .Values.monitoring.podMonitor }}
{{- range $role := include "pombo.roles" . | splitList " " }}
{{- $context := dict "root" $ "role" $role }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "pombo.metadata" $context | nindent 2 }}
    {{- with $.Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "pombo.selector" $context | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $.Values.monitoring.interval }}
      {{- with include "pombo.variables" $context | fromJson | dig "POMBO_METRICS_TOKEN" "valueFrom" "secretKeyRef" "" }}
      authorization:
        credentials: {{ toJson . }}
      {{- end }}
      {{- /* The alerts and the dashboard know a role by its job. */}}
      relabelings:
        - {action: replace, targetLabel: job, replacement: pombo-{{ $role }}}
{{- end }}
{{- end }}
