"""Answers /healthz, /readyz and /metrics. Imported only when `health_port` is set, as it costs 3 MB."""

import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import REGISTRY, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from batchscope.runtime import freshness, health, telemetry
from batchscope.schemas.errors import BatchscopeError

log = logging.getLogger(__name__)


class _Figures(Collector):
    def collect(self) -> Iterator[Metric]:
        for name, meaning in telemetry.MEANINGS.items():
            yield CounterMetricFamily(f"batchscope_{name}", meaning, telemetry.counts[name])
        lag = GaugeMetricFamily("batchscope_lag_messages", "Messages left in this one's partitions", labels=["topic"])
        for topic, messages in telemetry.lag.copy().items():
            lag.add_metric([topic], messages)
        yield lag
        age = GaugeMetricFamily("batchscope_newest_data_age_seconds", "Age of the newest data seen", labels=["source"])
        for source, moment in freshness.newest.copy().items():
            age.add_metric([source], max(0.0, time.time() - moment))
        yield age
        yield GaugeMetricFamily("batchscope_waiting_for_server", "1 during an outage", health.is_waiting_for_server())
        idle = max(health.seconds_since_progress().values(), default=0)
        yield GaugeMetricFamily("batchscope_seconds_since_progress", "Since the slowest loop last moved", idle)


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, stuck_seconds: float) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.stuck_seconds = stuck_seconds
        super().__init__((host, port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        # A prober that gives up hangs up.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self._reply(200, generate_latest(), "text/plain; version=0.0.4")
        elif probe := {"/healthz": health.why_not_alive, "/readyz": health.why_not_ready}.get(path):
            reasons = probe(self.server.stuck_seconds)
            self._reply(503 if reasons else 200, ("\n".join(reasons or ["ok"]) + "\n").encode(errors="replace"))
        else:
            self._reply(404, b"Ask for /healthz, /readyz or /metrics.\n")

    def _reply(self, status: int, body: bytes, kind: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Probes would fill the log."""


def start(host: str, port: int, stuck_seconds: float) -> None:
    """For as long as the process lives."""
    shown = f"[{host}]" if ":" in host else host
    try:
        server = _Server(host, port, stuck_seconds)
    except (OSError, TypeError) as error:
        cause = f"cannot listen there ({getattr(error, 'strerror', error)})"
        fix = "Give each process its own health_port, and health_bind an address of this machine."
        raise BatchscopeError(f"{shown}:{port}", cause, fix) from error
    REGISTRY.register(_Figures())
    threading.Thread(target=server.serve_forever, name="health", daemon=True).start()
    log.info("Health and metrics on http://%s:%d/", shown, server.server_address[1])
