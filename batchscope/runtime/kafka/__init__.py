"""The Kafka transport, on confluent-kafka."""
