{{- range $role := include "pombo.roles" . | splitList " " }}
{{- $context := dict "root" $ "role" $role }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "pombo.metadata" $context | nindent 2 }}
spec:
  maxUnavailable: {{ (index $.Values $role).maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "pombo.selector" $context | nindent 6 }}
{{- end }}
