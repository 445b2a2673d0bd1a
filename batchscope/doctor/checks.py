"""Chooses the checks. One that fails becomes a finding, and the others still run."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from batchscope.consumers import sinks
from batchscope.doctor import alerts, elasticsearch, graphite, host, kafka, slurm
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BatchscopeError
from batchscope.schemas.findings import Finding, Severity


def examine(settings: Settings, graphite_web: str | None, carbon_conf: Path | None) -> dict[str, list[Finding]]:
    """The findings, by what was checked."""
    checks = {}
    if settings.kafka:
        checks["Kafka"] = kafka.examine(settings)
    own_checks = {
        sinks.ELASTICSEARCH: elasticsearch.examine(settings),
        sinks.GRAPHITE: graphite.examine_receiver(settings, drops_are_checked=bool(graphite_web or carbon_conf)),
    }
    for sink in sinks.configured(settings):
        checks[sink.title] = own_checks.get(sink) or _write_nothing(sink, settings)
    if graphite_web:
        checks["carbon's counters"] = graphite.examine_counters(graphite_web)
    if carbon_conf:
        checks[str(carbon_conf)] = graphite.examine_conf(carbon_conf)
    if slurm.can_be_polled():
        checks["the right to see Slurm's jobs"] = slurm.examine()
    if alerts.is_set_up(settings):
        checks["the delivery of alerts"] = alerts.examine(settings)
    if host.makers(settings):
        checks["this node's GPUs"] = host.examine(settings, seconds=1)
    return {name: list(_with_failure(check)) for name, check in checks.items()}


def _write_nothing(sink: sinks.ServerSink, settings: Settings) -> Iterator[Finding]:
    """An empty batch tries the address and the login."""
    with closing(sink.load().open(settings)) as opened:
        for letter in opened.write([]):
            yield Finding(Severity.ERROR, letter.origin, letter.reason, letter.fix)


def _with_failure(check: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from check
    except BatchscopeError as error:
        yield Finding(Severity.ERROR, error.place, error.cause, error.fix)
