"""The store in Elasticsearch or OpenSearch."""
