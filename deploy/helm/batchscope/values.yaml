# docs/helm.md explains these. Every component also takes `settings`, `secrets`, `image` and the keys of `pods`.
# The defaults fit 400 nodes that always run four jobs. docs/operations.md sizes a larger site.

image:
  # No image is published: build and push your own.
  repository: batchscope
  # Empty is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The settings file (docs/settings.md). Replace the three servers with the site's own.
settings:
  kafka: kafka:9092
  elasticsearch: http://elasticsearch:9200
  graphite: graphite:2004
  # How long the topics `ledger` and `job-hours` keep their records. It applies when they are created.
  # ledger_topic_days: 30

# Settings that are read from existing Secrets, such as `kafka_password: {name: kafka-user, key: password}`.
secrets: {}

# For every pod. A component's own value takes the place of one of these.
pods:
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  env: []
  volumes: []
  volumeMounts: []

# Creates topics and templates before each install and upgrade.
setup:
  enabled: true
  resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 512Mi}}

processor:
  enabled: true
  replicas: 1
  persistence: {enabled: true, size: 10Gi, storageClass: ""}
  resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 2Gi}}

consumers:
  elasticsearch:
    enabled: true
    replicas: 1
    resources: {requests: {cpu: 200m, memory: 256Mi}, limits: {memory: 1Gi}}
  graphite:
    enabled: true
    replicas: 1
    resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {memory: 1Gi}}
  influxdb:
    enabled: false
    replicas: 1
    resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {memory: 1Gi}}

# Without secrets.serve_keys, serve_proxies or serve_anonymous, only `kubectl port-forward` reaches it.
api:
  enabled: true
  replicas: 1
  service: {type: ClusterIP, port: 8470, annotations: {}}
  ingress: {enabled: false, host: "", className: "", tlsSecret: "", annotations: {}}
  resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {memory: 1Gi}}

# Raises and delivers alerts (docs/alerts.md). Its volume remembers who has been told.
alerts:
  enabled: false
  persistence: {enabled: true, size: 1Gi, storageClass: ""}
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}

# A producer for each pool. A pool can override any of the other keys.
condor:
  enabled: true
  # - name: grid
  #   collector: cm.example.org
  #   token: {name: grid-token, key: token}
  pools: []
  persistence: {enabled: true, size: 1Gi, storageClass: ""}
  resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 2Gi}}

# The target of Slurm's InfluxDB plugin. Compute nodes are usually outside Kubernetes, hence the Service's type.
slurmListener:
  enabled: false
  service: {type: LoadBalancer, port: 8086, annotations: {}}
  persistence: {enabled: true, size: 2Gi, storageClass: ""}
  resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {memory: 1Gi}}

# Watches Slurm's profile folder.
slurmProfiles:
  enabled: false
  # An existing PersistentVolumeClaim of that folder.
  claim: ""
  # Runs as root, to read other users' files. Not allowed by Pod Security `restricted` or `baseline`.
  readAllUsers: false
  persistence: {enabled: true, size: 1Gi, storageClass: ""}
  resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {memory: 1Gi}}

# Polls squeue, sacct and sinfo. It needs an `image` that has them, and `volumes` for Slurm's configuration and key.
slurmJobs:
  enabled: false
  persistence: {enabled: true, size: 1Gi, storageClass: ""}
  resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {memory: 1Gi}}

# Imports ROCm workloads on a schedule.
gpuImport:
  enabled: false
  schedule: "0 * * * *"
  # An existing PersistentVolumeClaim, and the workloads' folders in it.
  claim: ""
  folders: []
  # As for slurmProfiles.
  readAllUsers: false
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 2Gi}}

# Shares the node's processes and network, and mounts its folders. Not allowed by `restricted` or `baseline`.
hostAgent:
  enabled: false
  # Runs as root, to see other users' jobs.
  readAllUsers: false
  # Has NVIDIA's container runtime give the agent every GPU to read, without taking any from the scheduler.
  nvidia: {enabled: false, runtimeClassName: nvidia}
  # A folder of the node on each disk.
  systemDisk: /etc
  dataDisk: ""
  resources: {requests: {cpu: 20m, memory: 96Mi}, limits: {memory: 256Mi}}

# Refuses every connection to the pods but from these NetworkPolicy peers.
networkPolicy:
  enabled: false
  apiFrom: []
  slurmFrom: []
  healthFrom: []

# Both need the Prometheus Operator.
serviceMonitor: {enabled: false, labels: {}}
prometheusRule: {enabled: false, labels: {}}
