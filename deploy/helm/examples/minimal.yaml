# One HTCondor pool into Graphite, with no volumes, at a site that creates the topics itself.
settings:
  kafka: kafka.example.org:9092
  kafka_create_topics: false
  graphite: graphite.example.org:2004
  elasticsearch: null
setup: {enabled: false}
processor:
  persistence: {enabled: false}
consumers:
  elasticsearch: {enabled: false}
api: {enabled: false}
condor:
  persistence: {enabled: false}
  pools:
    - {name: grid, collector: cm.example.org}
