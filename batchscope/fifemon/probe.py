"""Turns Fifemon's keys into settings and sinks, and runs the embedded pipeline with them."""

import itertools
import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from batchscope import embedded
from batchscope.consumers.graphite.paths import check_namespace
from batchscope.consumers.graphite.sink import GraphiteSink, printing
from batchscope.consumers.influxdb.client import Client
from batchscope.consumers.influxdb.fifemon import DaemonSink
from batchscope.consumers.influxdb.sink import InfluxSink, print_lines
from batchscope.fifemon.backlog import Backlog
from batchscope.fifemon.ini import Ini
from batchscope.fifemon.records import Records, indexing
from batchscope.producers.condor import pool as pool_source
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import MAX_NAME_LENGTH, MAX_POLL_SECONDS, MetricSection
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.pool_points import PoolPoints
from batchscope.schemas.statistics import StatBatch
from batchscope.schemas.stream import Idle, SavedPosition, Sink, Source

log = logging.getLogger(__name__)

_SECTION_KEYS: dict[MetricSection, str] = {
    "daemons": "post_pool_status",
    "slots": "post_pool_slots",
    "glideins": "post_pool_glideins",
    "priorities": "post_pool_prio",
    "quotas": "post_pool_prio",
    "jobs": "post_pool_jobs",
}
# HTCondor's SSL settings, which take the same two files.
_SSL_SETTINGS = {"x509_user_cert": "AUTH_SSL_CLIENT_CERTFILE", "x509_user_key": "AUTH_SSL_CLIENT_KEYFILE"}


class Probe(NamedTuple):
    settings: Settings
    test: bool
    once: bool
    # For the processes that query the pool.
    environment: Mapping[str, str]


def configure(ini: Ini, others: Settings, *, test: bool = False, once: bool = False) -> Probe:
    """The file decides all that it has a key for, and `others` the rest."""
    namespace = _namespace(ini, "namespace")
    top, _, below = namespace.partition(".")
    settings = replace(
        others,
        cluster=(below if top == "clusters" and below and "{" not in below else others.cluster)[:MAX_NAME_LENGTH],
        pool=ini.text("condor", "pool"),
        pool_sections=tuple(section for section, key in _SECTION_KEYS.items() if ini.flag("condor", key)),
        whole_ads=False,
        poll_seconds=max(ini.number("probe", "interval", 0, MAX_POLL_SECONDS), 1),
        poll_attempts=max(ini.number("probe", "retries", 0, 1_000_000), 1),
        poll_retry_seconds=ini.number("probe", "delay", 0, MAX_POLL_SECONDS),
        graphite=_address(ini, "graphite") if ini.flag("graphite", "enable") else None,
        graphite_namespace=namespace,
        graphite_meta_namespace=_namespace(ini, "meta_namespace"),
        influxdb=_influxdb_url(ini) if ini.flag("influxdb", "enable") else None,
        influxdb_database=ini.text("influxdb", "db"),
        influxdb_tags=ini.pairs("influxdb", "tags"),
    )
    test = ini.flag("probe", "test") or test
    return Probe(settings, test, ini.flag("probe", "once") or once or test, _certificate(ini))


def run(probe: Probe, records: Records | None) -> None:
    """`records` are for the server that the setting `elasticsearch` names."""
    settings = probe.settings
    os.environ.update(probe.environment)
    sinks = _sinks(settings, probe.test) if settings.pool_sections else []
    if not sinks and not records:
        fix = "Enable [graphite] or [influxdb] and a post_pool_ key, or give --elasticsearch URL."
        raise WrongUsage("fifemon", "the configuration sends nothing anywhere", fix)

    def sources(saved: SavedPosition) -> list[Source]:
        wanted = [pool_source.poll(settings, saved, once=probe.once)] if sinks else []
        if records and settings.elasticsearch and not probe.test:
            wanted.append(indexing(records, records.polls(once=probe.once), settings))
        # Each turn lets a sink notice between polls that its server has gone or is back.
        return wanted if probe.once else [*wanted, itertools.repeat(Idle(1))]

    embedded.relay(settings, sources, sinks)


def _sinks(settings: Settings, test: bool) -> list[Sink]:
    sinks: list[Sink] = []
    if settings.graphite or (test and not settings.influxdb):
        sinks.append(Backlog(printing(settings) if test else GraphiteSink(settings), PoolPoints))
    if settings.influxdb:
        send = print_lines if test else Client(settings).send
        sinks.append(Backlog(InfluxSink(settings, send), StatBatch))
        sinks.append(Backlog(DaemonSink(settings.influxdb_tags, send), PoolPoints))
    return sinks


def _namespace(ini: Ini, key: str) -> str:
    namespace = ini.text("graphite", key).strip(".")
    check_namespace(ini.place("graphite", key), namespace)
    return namespace


def _address(ini: Ini, section: str) -> str:
    given = ini.text(section, "host")
    scheme, separator, host = given.rpartition("://")
    host = f"[{host}]" if host.count(":") > 1 and "[" not in host else host
    if set(host) & set(" \t/@#?") or ":" in host.rpartition("]")[2] or (separator and section == "graphite"):
        raise ini.error(section, "host", "it is not a host's name", "Give the name alone, and the port as `port`.")
    return f"{scheme}{separator}{host}:{ini.number(section, 'port', 1, 65535)}"


def _influxdb_url(ini: Ini) -> str:
    scheme, _, address = _address(ini, "influxdb").rpartition("://")
    user, password = (quote(os.fsencode(os.getenv(f"INFLUXDB_{name}", "")), "") for name in ("USERNAME", "PASSWORD"))
    credentials = f"{user}:{password}@" if user else ""
    return f"{scheme or 'http'}://{credentials}{address}"


def _certificate(ini: Ini) -> dict[str, str]:
    if not ini.flag("condor", "use_gsi_auth"):
        return {}
    environment: dict[str, str] = {}
    for key, setting in _SSL_SETTINGS.items():
        if name := ini.text("condor", key):
            path = str(Path(name).expanduser())
            if not os.access(path, os.R_OK):
                raise ini.error("condor", key, f"cannot read {path}", "Check the path, or set use_gsi_auth = false.")
            environment |= {key.upper(): path, f"_CONDOR_{setting}": path}
    log.warning(
        "%s: HTCondor has removed GSI. Use IDTOKENS (put a token from condor_token_create in SEC_TOKEN_DIRECTORY),"
        " or have the pool accept SSL, for which X509_USER_CERT and X509_USER_KEY are offered.",
        ini.place("condor", "use_gsi_auth"),
    )
    return environment
