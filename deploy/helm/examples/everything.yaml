# All that Pod Security `restricted` allows. privileged.yaml adds the rest.
image:
  repository: registry.example.org/batchscope
  pullSecrets: [registry]
settings:
  cluster: alpha
  kafka: kafka.example.org:9093
  kafka_security: sasl_ssl
  kafka_sasl_mechanism: SCRAM-SHA-512
  kafka_user: batchscope
  kafka_partitions: 16
  elasticsearch: https://elasticsearch.example.org:9200
  graphite: graphite.example.org:2004
  influxdb: http://influxdb.example.org:8086
  influxdb_tags: {site: north}
  slurm_listen_user: slurm
  log_format: json
secrets:
  kafka_ca: {name: kafka, key: ca.crt}
  kafka_password: {name: kafka, key: password}
  elasticsearch_ca: {name: elasticsearch, key: ca.crt}
  elasticsearch_api_key: {name: elasticsearch, key: api-key}
  influxdb_token: {name: influxdb, key: token}
  slurm_listen_password: {name: slurm, key: password}
  serve_keys: {name: api, key: keys.json}
pods:
  nodeSelector: {kubernetes.io/os: linux}
processor:
  replicas: 3
  persistence: {storageClass: fast}
consumers:
  elasticsearch: {replicas: 2}
  influxdb: {enabled: true}
api:
  replicas: 2
  ingress: {enabled: true, host: batchscope.example.org, className: nginx, tlsSecret: batchscope-tls}
alerts:
  enabled: true
  settings:
    alert_url: https://batchscope.example.org
    alert_smtp: smtp://mail.example.org
    alert_operators: [hpc@example.org]
    alert_user_mail: rehearsal
  secrets:
    alert_webhook: {name: chat, key: webhook}
condor:
  pools:
    - name: grid
      collector: cm.example.org
      token: {name: grid-token, key: token}
    - name: campus
      collector: cm.campus.example.org:9618
      token: {name: campus-token, key: token}
      settings: {poll_seconds: 120, history: false}
slurmListener:
  enabled: true
  service:
    loadBalancerSourceRanges: [192.0.2.0/24]
slurmProfiles: {enabled: true, claim: slurm-profiles}
slurmJobs:
  enabled: true
  image: {repository: registry.example.org/batchscope-slurm}
  volumes: [{name: slurm, secret: {secretName: slurm-client}}]
  volumeMounts: [{name: slurm, mountPath: /etc/slurm, readOnly: true}]
gpuImport: {enabled: true, claim: gpu-workloads, folders: [nightly]}
networkPolicy:
  enabled: true
  apiFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}}]
  slurmFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]
  healthFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true, labels: {release: prometheus}}
