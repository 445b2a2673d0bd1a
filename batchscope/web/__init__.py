"""The query API and the pages. Only `serve` imports this."""
