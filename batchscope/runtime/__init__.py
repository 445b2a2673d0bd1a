"""What every process needs: settings, Kafka, SQLite files, logging and signals."""
