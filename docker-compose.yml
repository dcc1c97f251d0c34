# Pombo on one host. It needs a `.env` file of secrets: see "Docker Compose" in docs/operating.md.
name: pombo

x-kafka-access: &kafka-access
  POMBO_KAFKA: kafka:19092
  POMBO_KAFKA_SECURITY_PROTOCOL: SASL_PLAINTEXT
  POMBO_KAFKA_USERNAME: pombo
  POMBO_KAFKA_PASSWORD: ${KAFKA_POMBO_PASSWORD:?set it in .env}
  POMBO_TOPIC_PREFIX: pombo. # the ACLs below name it
  POMBO_METRICS_TOKEN: ${POMBO_METRICS_TOKEN:?set it in .env}

x-full-access: &full-access
  <<: *kafka-access
  POMBO_DATABASE_URL: postgresql://pombo:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/pombo
  POMBO_MASTER_KEY: ${POMBO_MASTER_KEY:?set it in .env}

x-pombo: &pombo
  build: {context: ., dockerfile: deploy/Dockerfile}
  env_file: [{path: settings.env, required: false}]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-role: &role
  <<: *pombo
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/health')"]
    interval: 10s
    timeout: 5s
    start_period: 30s

services:
  kafka:
    image: &kafka-image apache/kafka:4.2.0
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["${BIND_ADDRESS:-127.0.0.1}:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      CLUSTER_ID: cG9tYm8tY29tcG9zZS0wMQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://0.0.0.0:19092,OUTSIDE://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://${KAFKA_OUTSIDE_HOST:-127.0.0.1}:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:SASL_PLAINTEXT,OUTSIDE:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_SASL_ENABLED_MECHANISMS: PLAIN
      KAFKA_SASL_MECHANISM_INTER_BROKER_PROTOCOL: PLAIN
      KAFKA_LISTENER_NAME_INSIDE_PLAIN_SASL_JAAS_CONFIG: >-
        org.apache.kafka.common.security.plain.PlainLoginModule required
        username="pombo" password="${KAFKA_POMBO_PASSWORD:?set it in .env}"
        user_pombo="${KAFKA_POMBO_PASSWORD:?set it in .env}";
      KAFKA_LISTENER_NAME_OUTSIDE_PLAIN_SASL_JAAS_CONFIG: >-
        org.apache.kafka.common.security.plain.PlainLoginModule required
        user_reader="${KAFKA_READER_PASSWORD:?set it in .env}";
      KAFKA_AUTHORIZER_CLASS_NAME: org.apache.kafka.metadata.authorizer.StandardAuthorizer
      # Only the controller's listener has anonymous clients, and it stays within the container.
      KAFKA_SUPER_USERS: User:pombo;User:ANONYMOUS
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 4
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 4
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_SEGMENT_BYTES: 134217728 # retention frees whole segments only
    healthcheck:
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/19092"]
      interval: 3s
      start_period: 120s

  # `reader` may use any consumer group but Pombo's own, where it could take partitions from a stage.
  kafka-acls:
    image: *kafka-image
    depends_on:
      kafka: {condition: service_healthy}
    environment:
      CLIENT_PROPERTIES: |
        security.protocol=SASL_PLAINTEXT
        sasl.mechanism=PLAIN
        sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
          username="pombo" password="${KAFKA_POMBO_PASSWORD:?set it in .env}";
    command:
      - bash
      - -ec
      - |
        add() {
          printenv CLIENT_PROPERTIES |
            /opt/kafka/bin/kafka-acls.sh --bootstrap-server kafka:19092 --command-config /dev/stdin --add "$$@"
        }
        add --deny-principal User:reader --operation All --group pombo. --resource-pattern-type prefixed
        add --allow-principal User:reader --operation Read --group '*' --topic pombo.events --topic pombo.dead

  postgres:
    image: postgres:17
    restart: unless-stopped
    stop_grace_period: 60s
    shm_size: 256mb
    command: [postgres, --max_connections=200, --shared_buffers=256MB, --max_wal_size=4GB]
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: pombo
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    healthcheck:
      # Over TCP: the server that the image runs while it initializes listens only on a socket file.
      test: [CMD, pg_isready, --username=pombo, --dbname=postgresql://127.0.0.1:5432/pombo]
      interval: 3s
      start_period: 120s

  migrate:
    <<: *pombo
    command: [migrate]
    environment: *full-access
    depends_on:
      kafka-acls: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}

  api:
    <<: *role
    command: [api, --host=0.0.0.0, --port=8080, --metrics-port=9464]
    environment:
      <<: *full-access
      POMBO_GATEWAY_URL: ${POMBO_GATEWAY_URL:-http://127.0.0.1:3002}
    ports: ["${BIND_ADDRESS:-127.0.0.1}:8080:8080"]

  gateway:
    <<: *role
    command: [gateway, --host=0.0.0.0, --port=8080, --metrics-port=9464]
    environment:
      <<: *kafka-access
      POMBO_MASTER_KEY: ${POMBO_MASTER_KEY:?set it in .env} # for the sources' secrets
      WAHA_WEBHOOK_HMAC_KEY: ${WAHA_WEBHOOK_HMAC_KEY:?set it in .env}
      WABA_VERIFY_TOKEN: ${WABA_VERIFY_TOKEN:-}
      WABA_APP_SECRET: ${WABA_APP_SECRET:-}
      ASAAS_WEBHOOK_TOKEN: ${ASAAS_WEBHOOK_TOKEN:-}
    ports: ["${BIND_ADDRESS:-127.0.0.1}:3002:8080"]

  # No name and no published port, so that `--scale processors=N` works.
  processors:
    <<: *role
    command: [process, --host=0.0.0.0, --port=8080, --metrics-port=9464]
    environment: *full-access
    stop_grace_period: 45s # the longest webhook attempt ends first, so that a restart repeats none

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"] # it has no login
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [metrics_token]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 60s

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    depends_on:
      prometheus: {condition: service_healthy}
    ports: ["${BIND_ADDRESS:-127.0.0.1}:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/pombo.json
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 60s

secrets:
  metrics_token: {environment: POMBO_METRICS_TOKEN}

volumes:
  kafka:
  postgres:
  prometheus:
  grafana:
