# The whole stack on one machine. Run ./make-env once, then `docker compose up -d`. See docs/deploy.md.
name: batchscope

x-batchscope: &batchscope
  build: ../..
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *batchscope
  restart: unless-stopped
  stop_grace_period: 90s
  depends_on:
    setup: {condition: service_completed_successfully}
  # Unnamed, so that each replica has its own.
  volumes: [/data]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8471/healthz', timeout=5)"]
    interval: 30s
    start_period: 60s

x-settings: &settings
  BATCHSCOPE_KAFKA: kafka:19092
  BATCHSCOPE_HEALTH_BIND: 0.0.0.0
  BATCHSCOPE_HEALTH_PORT: "8471"

x-writer: &writer
  <<: *settings
  BATCHSCOPE_ELASTICSEARCH: http://elasticsearch:9200
  BATCHSCOPE_ELASTICSEARCH_USER: writer
  BATCHSCOPE_ELASTICSEARCH_PASSWORD: ${WRITER_PASSWORD:?run ./make-env}
  BATCHSCOPE_RETENTION_DAYS: ${RETENTION_DAYS:-}
  BATCHSCOPE_MINUTE_RETENTION_DAYS: ${MINUTE_RETENTION_DAYS:-}

services:
  setup:
    <<: *batchscope
    command: [setup]
    environment: *writer
    depends_on:
      kafka: {condition: service_healthy}
      accounts: {condition: service_completed_successfully}

  processor:
    <<: *service
    command: [process]
    environment: *settings

  to-elasticsearch:
    <<: *service
    command: [consume, elasticsearch]
    environment: *writer

  to-graphite:
    <<: *service
    command: [consume, graphite]
    environment:
      <<: *settings
      BATCHSCOPE_GRAPHITE: graphite:2004

  api:
    <<: *service
    command: [serve, --bind, 0.0.0.0]
    environment:
      <<: *settings
      BATCHSCOPE_ELASTICSEARCH: http://elasticsearch:9200
      BATCHSCOPE_ELASTICSEARCH_USER: reader
      BATCHSCOPE_ELASTICSEARCH_PASSWORD: ${READER_PASSWORD:?run ./make-env}
      BATCHSCOPE_SERVE_KEYS: '{"admin": "${API_KEY:?run ./make-env}"}'
    ports: ["127.0.0.1:8470:8470"]

  condor:
    <<: *service
    profiles: [condor]
    command: [produce, condor]
    environment:
      <<: *settings
      BATCHSCOPE_POOL: ${POOL:-}
      BATCHSCOPE_CLUSTER: ${CLUSTER:-}
      _CONDOR_SEC_TOKEN_DIRECTORY: /tokens
    # On disk, since a poll's ads wait in the temporary folder.
    tmpfs: []
    volumes: ["condor:/data", /tmp, "./tokens:/tokens:ro"]

  grafana-dashboards:
    <<: *batchscope
    command: [dashboards, grafana, /data, --mounted-at, /etc/grafana/provisioning, --graphite-url, "http://graphite:8080"]
    environment:
      BATCHSCOPE_ELASTICSEARCH: http://reader:${READER_PASSWORD:?run ./make-env}@elasticsearch:9200
    volumes: ["grafana-provisioning:/data"]

  kibana-searches:
    <<: *batchscope
    command: [dashboards, kibana]
    environment:
      BATCHSCOPE_KIBANA: http://elastic:${ELASTIC_PASSWORD:?run ./make-env}@kibana:5601
    restart: on-failure:5
    depends_on:
      kibana: {condition: service_healthy}

  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    stop_grace_period: 60s
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://${KAFKA_ADDRESS:-127.0.0.1}:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    ports: ["${KAFKA_ADDRESS:-127.0.0.1}:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 20s
      timeout: 20s
      start_period: 120s

  elasticsearch:
    image: &elasticsearch elasticsearch:8.19.10
    restart: unless-stopped
    stop_grace_period: 60s
    environment:
      discovery.type: single-node
      xpack.security.enabled: "true"
      xpack.security.http.ssl.enabled: "false"
      ELASTIC_PASSWORD: ${ELASTIC_PASSWORD:?run ./make-env}
      ES_JAVA_OPTS: -Xms${ELASTICSEARCH_HEAP:-1g} -Xmx${ELASTICSEARCH_HEAP:-1g}
    ports: ["127.0.0.1:9200:9200"]
    volumes: ["elasticsearch:/usr/share/elasticsearch/data"]
    healthcheck:
      test: [CMD-SHELL, 'curl -sf -u "elastic:$$ELASTIC_PASSWORD" "localhost:9200/_cluster/health?wait_for_status=yellow"']
      interval: 10s
      start_period: 180s

  accounts:
    image: *elasticsearch
    entrypoint: [sh, /accounts.sh]
    environment:
      ELASTIC_PASSWORD: ${ELASTIC_PASSWORD:?run ./make-env}
      KIBANA_SYSTEM_PASSWORD: ${KIBANA_SYSTEM_PASSWORD:?run ./make-env}
      READER_PASSWORD: ${READER_PASSWORD:?run ./make-env}
      WRITER_PASSWORD: ${WRITER_PASSWORD:?run ./make-env}
    volumes: ["./accounts.sh:/accounts.sh:ro"]
    depends_on:
      elasticsearch: {condition: service_healthy}

  kibana:
    image: kibana:8.19.10
    restart: unless-stopped
    environment:
      ELASTICSEARCH_HOSTS: http://elasticsearch:9200
      ELASTICSEARCH_USERNAME: kibana_system
      ELASTICSEARCH_PASSWORD: ${KIBANA_SYSTEM_PASSWORD:?run ./make-env}
    ports: ["127.0.0.1:5601:5601"]
    depends_on:
      accounts: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, curl, -sf, "http://localhost:5601/api/status"]
      interval: 10s
      start_period: 300s

  # It has no published port, since it asks nobody for a password.
  graphite:
    image: graphiteapp/graphite-statsd:1.1.10-5
    restart: unless-stopped
    stop_grace_period: 60s
    environment:
      STATSD_DISABLED: "1"
      CARBON_AGGREGATOR_DISABLED: "1"
    volumes:
      - graphite:/opt/graphite/storage
      - ./carbon.conf:/opt/graphite/conf/carbon.conf:ro
      - ../carbon/storage-schemas.conf:/opt/graphite/conf/storage-schemas.conf:ro
      - ../carbon/storage-aggregation.conf:/opt/graphite/conf/storage-aggregation.conf:ro
      # The image's script would make the account root, with the password root.
      - /dev/null:/opt/graphite/bin/django_admin_init.sh:ro

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./make-env}
    # The data sources' file holds a password, and only batchscope's group may read it.
    group_add: ["10001"]
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - {type: volume, source: grafana-provisioning, target: /etc/grafana/provisioning, read_only: true, volume: {nocopy: true}}
    depends_on:
      grafana-dashboards: {condition: service_completed_successfully}

volumes:
  condor:
  elasticsearch:
  grafana:
  grafana-provisioning:
  graphite:
  kafka:
