"""The query API, under /api."""
