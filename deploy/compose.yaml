# The monitor, Prometheus, Alertmanager and Grafana. Copy .env.example to .env and fill it in.
name: comove

x-comove: &comove
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

services:
  monitor:
    <<: *comove
    command: ${COMOVE_COMMAND:-watch coinbase} --listen 0.0.0.0:9808
    environment:
      COMOVE_TOKEN: ${COMOVE_TOKEN:?set it in deploy/.env}
      COMOVE_NOTIFY: alertmanager://alertmanager:9093 ${COMOVE_NOTIFY:-}
      COMOVE_PUBLIC_URL: ${COMOVE_PUBLIC_URL:-http://127.0.0.1:9808/}
      COMOVE_HEARTBEAT: ${COMOVE_HEARTBEAT:-}
      COMOVE_WEBHOOK_SECRET: ${COMOVE_WEBHOOK_SECRET:-}
    ports: ["127.0.0.1:9808:9808"]
    volumes: ["state:/var/lib/comove"]

  prometheus:
    image: prom/prometheus:v3.15.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      # Imported history is deleted if it is older than this.
      - --storage.tsdb.retention.time=3y
    secrets: [comove_token]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  alertmanager:
    image: prom/alertmanager:v0.34.1
    restart: unless-stopped
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]

  grafana:
    image: grafana/grafana:13.2.4
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in deploy/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/comove.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

  # One broker with no authentication, which only the other containers can reach.
  kafka:
    profiles: [kafka]
    image: apache/kafka:4.3.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]

  feed:
    <<: *comove
    profiles: [kafka]
    command: feed ${COMOVE_FEED:-coinbase} --kafka kafka:9092 --topic trades
    depends_on: [kafka]
    healthcheck: {disable: true}

secrets:
  comove_token: {environment: COMOVE_TOKEN}

volumes:
  state:
  prometheus:
  alertmanager:
  grafana:
  kafka:
