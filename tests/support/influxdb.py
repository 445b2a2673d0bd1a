"""Reads InfluxDB through its own query API."""

import httpx


def influxql(server, statement, database="batchscope"):
    """The rows of an answer, each with its measurement."""
    asked = {"q": statement, "db": database, "epoch": "s"}
    [result] = httpx.post(f"{server.url}/query", data=asked, timeout=30).raise_for_status().json()["results"]
    assert "error" not in result, result
    return [
        {"measurement": series.get("name"), **series.get("tags", {}), **dict(zip(series["columns"], row, strict=True))}
        for series in result.get("series", [])
        for row in series.get("values", [])
    ]
