"""Real servers on loopback, without Docker. Each one is a context manager that installs itself on first use."""

from deploy.local.condor import CondorPool
from deploy.local.elasticsearch import Elasticsearch
from deploy.local.errors import StartFailed, Unavailable
from deploy.local.graphite import Graphite, GraphiteAddress
from deploy.local.influxdb import InfluxDB
from deploy.local.kafka import Kafka
from deploy.local.kubernetes import Kubernetes
from deploy.local.opensearch import OpenSearch
from deploy.local.prometheus import Alertmanager, Prometheus
from deploy.local.slurm import Slurm

__all__ = [
    "Alertmanager",
    "CondorPool",
    "Elasticsearch",
    "Graphite",
    "GraphiteAddress",
    "InfluxDB",
    "Kafka",
    "Kubernetes",
    "OpenSearch",
    "Prometheus",
    "Slurm",
    "StartFailed",
    "Unavailable",
]
