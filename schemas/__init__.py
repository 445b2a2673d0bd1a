"""What travels between the stages: records, their Avro schemas, topics and the metric catalogue."""
