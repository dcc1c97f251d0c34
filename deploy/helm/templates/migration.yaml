{{- if .Values.migrate.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "pombo.metadata" (dict "root" . "role" "migrate") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    {{- /* One that failed stays, for its log. */}}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    {{- include "pombo.pod" (dict "root" . "role" "migrate" "args" (list "migrate")) | nindent 4 }}
{{- end }}
