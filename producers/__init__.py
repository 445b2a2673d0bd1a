"""Sources. Each yields records and knows nothing of Kafka."""
