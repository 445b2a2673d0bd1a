"""A site in real time: the worker and both consumers at their default settings, with real servers behind them.

Its nodes run jobs, as in `site_input`. The servers share this machine, so at the large site a socket that discards the
points takes carbon's place, and the delay to Graphite is measured on a small site, with the real one.
"""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.statistics import MINUTE
from benchmarks.measure import Figure
from benchmarks.services import Broker, Service, batchscope, running, wait_until
from benchmarks.site_input import CLUSTER, PERIOD, node_name
from benchmarks.site_input import Site as Load
from deploy.local import Graphite, Kafka, OpenSearch
from deploy.local.network import HOST

LARGE_NODES, LARGE_SECONDS = 1000, 180
SMALL_NODES, SMALL_SECONDS = 100, 60
WATCHED_NODES = 20
# Nodes report at moments of their own, so messages trickle in and do not come in convenient bursts.
MAX_TURNS = 1000
METRIC = "cpu_used_percent"

# By node and minute, how many samples a server shows.
Counts = Mapping[tuple[str, int], int]
Look = Callable[[list[str]], Counts]


class Sent(NamedTuple):
    node: str
    minute: int
    ordinal: int
    at: float


@dataclass(frozen=True)
class Site:
    broker: Broker
    services: dict[str, Service]
    load: Load

    @property
    def nodes(self) -> int:
        return self.load.nodes

    def wait_until_written(self) -> None:
        self.broker.wait_for_worker(self.services["worker"])
        for group in ("elasticsearch", "graphite"):
            self.broker.wait_for(self.services[f"{group} consumer"], group, self.broker.name(topics.STATISTICS))


def figures(scratch: Path) -> Iterator[Figure]:
    with Kafka(quick_start=False) as kafka, OpenSearch(heap_mb=1024, quick_start=False) as search:
        servers = kafka.variables() | search.variables()
        yield from _large_site(scratch, servers, search, kafka)
        yield from _small_site(scratch, servers, search)


class Discarding(BaseRequestHandler):
    def handle(self) -> None:
        while self.request.recv(2**20):
            pass


def _large_site(scratch: Path, servers: dict[str, str], search: OpenSearch, kafka: Kafka) -> Iterator[Figure]:
    with ThreadingTCPServer((HOST, 0), Discarding) as receiver, ExitStack() as stack:
        threading.Thread(target=receiver.serve_forever).start()
        stack.callback(receiver.shutdown)
        graphite = {"BATCHSCOPE_GRAPHITE": f"{HOST}:{receiver.server_address[1]}"}
        yield from _load(_start(stack, scratch, LARGE_NODES, servers | graphite), search, kafka)


def _small_site(scratch: Path, servers: dict[str, str], search: OpenSearch) -> Iterator[Figure]:
    with Graphite() as graphite, ExitStack() as stack:
        site = _start(stack, scratch, SMALL_NODES, servers | graphite.variables())
        looks = {"OpenSearch": _in_opensearch(search, site), "Graphite": _in_graphite(graphite)}
        yield from _delays(site, SMALL_SECONDS, looks, lambda: None)


def _start(stack: ExitStack, scratch: Path, nodes: int, servers: dict[str, str]) -> Site:
    """Start-up ends with a sample of every node, so that indices and files exist."""
    prefix = f"site{nodes}"
    broker = Broker(Settings(kafka=servers["BATCHSCOPE_KAFKA"], prefix=prefix))
    variables = servers | {"BATCHSCOPE_PREFIX": prefix}
    commands = {"worker": batchscope("process")}
    commands |= {f"{sink} consumer": batchscope("consume", sink) for sink in ("elasticsearch", "graphite")}
    services = {
        name: stack.enter_context(running(command, scratch / prefix / name, variables))
        for name, command in commands.items()
    }
    site, earlier = Site(broker, services, Load(nodes)), int(time.time()) // MINUTE * MINUTE - 2 * MINUTE
    broker.send(record for some in site.load.records(earlier, earlier + PERIOD) for record in some)
    site.wait_until_written()
    return site


def _load(site: Site, search: OpenSearch, kafka: Kafka) -> Iterator[Figure]:
    memory: dict[str, list[float]] = {name: [] for name in site.services}

    def note_memory() -> None:
        for name, service in site.services.items():
            memory[name].append(service.megabytes())

    logged = _topic_bytes(kafka, site)
    before = {name: service.cpu_seconds() for name, service in site.services.items()}
    yield from _delays(site, LARGE_SECONDS, {"OpenSearch": _in_opensearch(search, site)}, note_memory)
    site.wait_until_written()
    # All the CPU that the input took, however long the servers needed, over the time that it spans.
    cores = {name: (service.cpu_seconds() - before[name]) / LARGE_SECONDS for name, service in site.services.items()}
    _check_totals(search, site, site.nodes * (LARGE_SECONDS // PERIOD + 1))
    work = f"{site.nodes:,} nodes with jobs"
    a_day = 86400 / LARGE_SECONDS / site.nodes / 1e6
    megabytes = {name: (size - logged[name]) * a_day for name, size in _topic_bytes(kafka, site).items()}
    yield from (Figure(f"Kafka, for a node's day, {name}", size, "MB") for name, size in megabytes.items() if size)
    yield Figure("Kafka, for a node's day", sum(megabytes.values()), "MB", goal=27)
    yield Figure(f"{work}, worker and consumers", sum(cores.values()), "cores", goal=0.4)
    for name, service in site.services.items():
        yield Figure(f"{work}, {name}", cores[name], "cores")
        yield Figure(f"{work}, {name}, peak memory", service.peak_megabytes(), "MB", goal=1000)
        _, middle, last = (float(np.median(third)) for third in np.array_split(memory[name], 3))
        yield Figure(f"{work}, {name}, memory in the last third", last, "MB", "in the second", middle, goal=1.1)


def _topic_bytes(kafka: Kafka, site: Site) -> dict[str, int]:
    files = {topic.name: kafka.folder.rglob(f"{site.broker.name(topic)}-*/*.log") for topic in topics.ALL}
    return {name: sum(file.stat().st_size for file in own) for name, own in files.items()}


def _delays(site: Site, seconds: int, looks: Mapping[str, Look], each_second: Callable[[], None]) -> Iterator[Figure]:
    """From the moment that a sample is due until a query shows it. Servers are asked once a second."""
    turns = min(site.nodes, MAX_TURNS)
    per_turn = site.nodes // turns
    watched = list(range(0, site.nodes, site.nodes // WATCHED_NODES))
    sent: list[Sent] = []
    all_sent = threading.Event()
    with ThreadPoolExecutor() as pool:
        watchers = {name: pool.submit(_watch, site, look, sent, all_sent) for name, look in looks.items()}
        began = time.time()
        try:
            for step in range(seconds // PERIOD * turns):
                due = began + step * PERIOD / turns
                time.sleep(max(0, due - time.time()))
                period, turn = divmod(step, turns)
                nodes = range(turn * per_turn, (turn + 1) * per_turn)
                site.broker.send(batch for node in nodes for batch in site.load.sample(node, int(due)))
                if (period * PERIOD % MINUTE, turn) == (0, 0):
                    site.broker.send(site.load.poll(int(due)))
                for node in filter(nodes.__contains__, watched):
                    cell = (node_name(node), int(due) // MINUTE * MINUTE)
                    sent.append(Sent(*cell, 1 + sum(earlier[:2] == cell for earlier in sent), due))
                if turn % (turns // PERIOD) == 0:
                    each_second()
        finally:
            all_sent.set()
        for name, watcher in watchers.items():
            work = f"Sample to visible in {name}, {site.nodes:,} nodes"
            yield Figure(f"{work}, median", float(np.median(watcher.result())), "s")
            yield Figure(f"{work}, 99% of {len(sent)}", float(np.percentile(watcher.result(), 99)), "s", goal=20)


def _watch(site: Site, look: Look, sent: list[Sent], all_sent: threading.Event) -> list[float]:
    delays: dict[Sent, float] = {}

    def all_seen() -> bool:
        time.sleep(0.8)
        is_last = all_sent.is_set()
        if unseen := [sample for sample in sent if sample not in delays]:
            counts = look(sorted({sample.node for sample in unseen}))
            now = time.time()
            delays.update({s: now - s.at for s in unseen if counts.get((s.node, s.minute), 0) >= s.ordinal})
        return is_last and len(delays) == len(sent)

    wait_until(all_seen, *site.services.values())
    return list(delays.values())


def _in_opensearch(search: OpenSearch, site: Site) -> Look:
    def look(nodes: list[str]) -> Counts:
        fields = ["instance", "@timestamp", f"metrics.host.{METRIC}.count"]
        hosts = [{"terms": {"instance": nodes}}, {"term": {"family": "host"}}]
        reply = _search(search, site, {"query": {"bool": {"filter": hosts}}, "size": 1000, "_source": fields})
        found = (hit["_source"] for hit in reply["hits"]["hits"])
        return {(row["instance"], row["@timestamp"]): row["metrics"][f"host.{METRIC}"]["count"] for row in found}

    return look


def _in_graphite(graphite: Graphite) -> Look:
    def look(nodes: list[str]) -> Counts:
        target = f"aliasByNode(clusters.{CLUSTER}.stats.host.by_instance.*.{{{','.join(nodes)}}}.{METRIC}.count,6)"
        query = urlencode({"target": target, "from": "-20min", "format": "json", "noCache": 1})
        reply = _ask(Request(f"{graphite.url}/render?{query}"))
        return {(series["target"], minute): count or 0 for series in reply for count, minute in series["datapoints"]}

    return look


def _check_totals(search: OpenSearch, site: Site, samples: int) -> None:
    _ask(Request(f"{search.url}/{site.broker.settings.prefix}-statistics-*/_refresh", method="POST"))
    total = {"samples": {"sum": {"field": f"metrics.host.{METRIC}.count"}}}
    levels = {"levels": {"terms": {"field": "level"}, "aggs": total}}
    reply = _search(search, site, {"size": 0, "query": {"term": {"family": "host"}}, "aggs": levels})
    found = [bucket["samples"]["value"] for bucket in reply["aggregations"]["levels"]["buckets"]]
    if found != [samples] * 3:
        raise RuntimeError(f"nodes, groups and the cluster should each count {samples} samples, not {found}")


def _search(search: OpenSearch, site: Site, body: dict[str, Any]) -> Any:
    url = f"{search.url}/{site.broker.settings.prefix}-statistics-*/_search"
    return _ask(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"}))


def _ask(request: Request) -> Any:
    with build_opener(ProxyHandler({})).open(request, timeout=120) as reply:
        return json.load(reply)
