"""Sinks. Each takes a batch of records and knows nothing of offsets."""
