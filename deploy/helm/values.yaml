# docs/kubernetes.md explains these.

image:
  repository: "" # required: no image is published, so build one from deploy/Dockerfile
  tag: "" # empty: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# Variables that are not secret: any POMBO_* setting, and others such as OTEL_*.
settings:
  POMBO_KAFKA: "" # required
  POMBO_LOG_FORMAT: json
  POMBO_PROVIDERS: none

# Variables that come from Secrets which you have made. `key` is the variable's name unless you give it.
secrets:
  POMBO_DATABASE_URL: {name: pombo}
  POMBO_MASTER_KEY: {name: pombo}
  POMBO_METRICS_TOKEN: {name: pombo}

# Certificates and keys. `kafka: {secret: NAME}` or `kafka: {configMap: NAME}` puts each key of it in /etc/pombo/kafka.
files: {}

# Of every pod. The account must exist before the first install, since the migration runs before the chart's own objects.
serviceAccountName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}

# Each role may also have `settings` and `secrets` of its own, which go before those above.
# A process uses one core at most, so add replicas rather than CPU. `replicas: null` leaves them to an autoscaler.
api:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  maxUnavailable: 1 # during a node's drain
  drainSeconds: 5 # it goes on serving for this long, while load balancers learn that it is stopping
  service: {type: ClusterIP, port: 8080, annotations: {}}

gateway:
  enabled: true
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  maxUnavailable: 1
  drainSeconds: 5
  service: {type: ClusterIP, port: 3002, annotations: {}}

processors:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
  maxUnavailable: 1

migrate:
  enabled: true
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 512Mi}

# These need the Prometheus Operator. `labels` are those by which your Prometheus selects them.
monitoring:
  podMonitor: false
  alerts: false
  interval: 15s
  labels: {}
