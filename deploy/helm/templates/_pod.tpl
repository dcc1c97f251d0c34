{{/* These take a dict of `root`, the chart's context, and `role`: api, gateway, processors or migrate. */}}

{{- define "pombo.prefix" -}}
{{- ternary .Release.Name (printf "%s-pombo" .Release.Name) (contains "pombo" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "pombo.name" -}}
{{ include "pombo.prefix" .root }}-{{ .role }}
{{- end -}}

{{- define "pombo.selector" -}}
app.kubernetes.io/name: pombo
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end -}}

{{- define "pombo.labels" -}}
{{ include "pombo.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end -}}

{{- define "pombo.metadata" -}}
name: {{ include "pombo.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "pombo.labels" . | nindent 2 }}
{{- end -}}

{{/* This one takes the chart's context, and gives the long-running roles with spaces between. */}}
{{- define "pombo.roles" -}}
api {{ if .Values.gateway.enabled }}gateway {{ end }}processors
{{- end -}}

{{/* A map from each variable's name to its `value` or its `valueFrom`. */}}
{{- define "pombo.variables" -}}
{{- $variables := dict -}}
{{- range $values := list .root.Values (index .root.Values .role) -}}
  {{- range $name, $value := $values.settings -}}
    {{- /* `toString` would write a million as 1e+06, and Kubernetes would expand $(NAME). */ -}}
    {{- $text := ternary $value (toJson $value) (kindIs "string" $value) | replace "$" "$$" -}}
    {{- $_ := set $variables $name (dict "value" $text) -}}
  {{- end -}}
  {{- range $name, $secret := $values.secrets -}}
    {{- $_ := set $variables $name (dict "valueFrom" (dict "secretKeyRef" (dict "name" $secret.name "key" ($secret.key | default $name)))) -}}
  {{- end -}}
{{- end -}}
{{- /* The gateway faces the internet, and never uses the database. */ -}}
{{- if eq .role "gateway" -}}
  {{- $variables = omit $variables "POMBO_DATABASE_URL" "POMBO_DATABASE_DIRECT_URL" -}}
{{- end -}}
{{- toJson $variables -}}
{{- end -}}

{{/* A pod's template, which ends inside its one container. */}}
{{- define "pombo.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels:
    {{- merge (include "pombo.labels" . | fromYaml) $values.podLabels | toYaml | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  restartPolicy: {{ ternary "Never" "Always" (eq .role "migrate") }}
  {{- with .graceSeconds }}
  terminationGracePeriodSeconds: {{ . }}
  {{- end }}
  securityContext:
    {{- toYaml $values.podSecurityContext | nindent 4 }}
  {{- range $field := list "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- with index $values $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- if ne .role "migrate" }}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "pombo.selector" $ | nindent 10 }}
    {{- end }}
  {{- end }}
  {{- with $values.files }}
  volumes:
    {{- range $name, $source := . }}
    - name: {{ quote $name }}
      {{- if $source.secret }}
      secret: {secretName: {{ quote $source.secret }}, defaultMode: 288} # 0440
      {{- else }}
      configMap: {name: {{ quote $source.configMap }}}
      {{- end }}
    {{- end }}
  {{- end }}
  containers:
    - name: pombo
      image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: {{ toJson .args }}
      securityContext:
        {{- toYaml $values.securityContext | nindent 8 }}
      resources: {{ (index $values .role).resources | default dict | toJson }}
      env:
        {{- range $name, $source := include "pombo.variables" . | fromJson }}
        - name: {{ quote $name }}
          {{- toYaml $source | nindent 10 }}
        {{- end }}
      {{- with $values.files }}
      volumeMounts:
        {{- range $name, $_ := . }}
        - {name: {{ quote $name }}, mountPath: /etc/pombo/{{ $name }}, readOnly: true}
        {{- end }}
      {{- end }}
{{- end -}}
