"""The Graphite sink."""
