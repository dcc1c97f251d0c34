{{- if .Values.monitoring.alerts }}
{{- $rules := .Files.Get "files/alerts.yml" }}
{{- if not (contains "groups:" $rules) }}
{{- fail "files/alerts.yml must be a link to deploy/prometheus/alerts.yml, or a copy of it" }}
{{- end }}
{{- if not .Values.gateway.enabled }}
{{- $rules = replace ` or absent(up{job="pombo-gateway"})` "" $rules }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "pombo.metadata" (dict "root" . "role" "alerts") | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- $rules | nindent 2 }}
{{- end }}
