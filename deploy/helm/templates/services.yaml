{{- range $role := include "pombo.roles" . | splitList " " }}
{{- $context := dict "root" $ "role" $role }}
{{- with (index $.Values $role).service }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "pombo.metadata" $context | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .type }}
  selector:
    {{- include "pombo.selector" $context | nindent 4 }}
  ports:
    - {name: http, port: {{ .port }}, targetPort: http}
{{- end }}
{{- end }}
