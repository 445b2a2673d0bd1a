apiVersion: v2
name: batchscope
description: Per-minute monitoring of HTCondor and Slurm clusters, on a site's own Kafka, Elasticsearch and Graphite
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
