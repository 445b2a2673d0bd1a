"""Run the demo on real Kafka, OpenSearch and Graphite, until Ctrl-C."""

import argparse
import logging
import re
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from batchscope.cli.demo import SAMPLES
from batchscope.consumers import sinks
from batchscope.processors import stages
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.settings import Settings
from deploy.local import Graphite, Kafka, OpenSearch, StartFailed, Unavailable
from deploy.local.process import Daemon, interrupt_on_signals

PARTITIONS, PUBLISH_SECONDS = 1, 2
# The ledger holds a running job's changes back for six times publish_seconds.
QUIET_SECONDS = 7 * PUBLISH_SECONDS


class Services:
    """batchscope's own processes, each with a log in the folder."""

    def __init__(self, stack: ExitStack, folder: Path, env: dict[str, str]) -> None:
        self._stack, self._folder, self._env = stack, folder, env
        self._running: dict[Path, Daemon] = {}

    def start(self, name: str, module: str, *arguments: str | Path) -> Path:
        """Returns its log."""
        log = self._folder / f"{name}.log"
        output = self._stack.enter_context(log.open("w"))
        command = [sys.executable, "-m", module, *arguments]
        daemon = Daemon(command, self._env, self._folder, output.fileno(), signal.SIGTERM, keeps_root=True)
        self._stack.callback(daemon.stop, 0)
        self._running[log] = daemon
        print(f"  {name:14} {log}", flush=True)
        return log

    def wait_until(self, is_done: Callable[[], object]) -> None:
        while not is_done():
            for log, daemon in self._running.items():
                if daemon.status():
                    raise StartFailed(f"{log.stem} failed:\n{log.read_text()[-3000:]}")
            time.sleep(0.5)

    def have_ended(self, logs: list[Path]) -> bool:
        return all(self._running[log].status() == 0 for log in logs)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev demo --kafka", description=__doc__)
    parser.add_argument("--port", type=int, default=8470, help="of the pages; 0 takes a free one")
    parser.add_argument("--serve", action="store_true", help="the pages are always served")
    port = parser.parse_args().port
    interrupt_on_signals()
    logging.getLogger("librdkafka").disabled = True
    try:
        with ExitStack() as stack:
            run(stack, port)
    except KeyboardInterrupt:
        print("Stopped everything, and deleted its data.")
        return 0
    except (Unavailable, StartFailed) as error:
        print(error, file=sys.stderr)
    return 1


def run(stack: ExitStack, port: int) -> None:
    print("Starting Kafka, OpenSearch and Graphite. The first time, they are downloaded.\nLogs:", flush=True)
    kafka, search, graphite = servers = Kafka(), OpenSearch(quick_start=False), Graphite(retention="1m:30d")
    env = {"BATCHSCOPE_KAFKA_PARTITIONS": str(PARTITIONS), "BATCHSCOPE_PUBLISH_SECONDS": str(PUBLISH_SECONDS)}
    for server in servers:
        env |= stack.enter_context(server).variables()
        print(f"  {server.name:14} {server.folder}/output.log", flush=True)
    services = Services(stack, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="batchscope-demo-"))), env)
    setup = services.start("setup", "batchscope", "setup")
    services.wait_until(lambda: services.have_ended([setup]))
    pages = services.start("pages", "batchscope", "serve", "--port", str(port))
    services.start("worker", "batchscope", "process")
    services.start("to-opensearch", "batchscope", "consume", "elasticsearch")
    services.start("to-graphite", "batchscope", "consume", "graphite")
    producers = [services.start(name, "batchscope", "produce", name, SAMPLES / name) for name in ("condor", "slurm")]
    producers.append(services.start("made-up-day", "batchscope.demo"))
    services.wait_until(lambda: "Serving on" in pages.read_text())
    python, address = shlex.quote(sys.executable), re.findall(r"Serving on (\S+)", pages.read_text())[0]
    print(f"""
The pages:  {address}
Graphite:   {graphite.url}/render?target=clusters.synthetic.jobs.totals.*.totals.count&format=json

To subscribe to a topic, in another terminal:
  {python} -m batchscope tail ledger --kafka {kafka.bootstrap}
  {python} examples/subscriber.py --kafka {kafka.bootstrap}
To ask the store:
  {python} -m batchscope jobs --all --sort waste --elasticsearch {search.url}

A day of data is flowing, and the pages fill as it arrives...""", flush=True)  # fmt: skip
    services.wait_until(lambda: services.have_ended(producers))
    wait_until_stored(services, Settings(kafka=kafka.bootstrap))
    print("All of it is in OpenSearch. Ctrl-C stops everything, and deletes its data.", flush=True)
    services.wait_until(lambda: False)


def wait_until_stored(services: Services, settings: Settings) -> None:
    inputs = [stage.input for stage in stages.ALL]
    reads = {"process": inputs, sinks.ELASTICSEARCH.name: sinks.ELASTICSEARCH.load().topics}
    with ExitStack() as stack:
        readers = {group: stack.enter_context(closing(Reader(settings, group))) for group in reads}
        behind_at = time.monotonic()

        def is_quiet() -> bool:
            nonlocal behind_at
            for group, reader in readers.items():
                places = [(topic.full_name(settings.prefix), n) for topic in reads[group] for n in range(PARTITIONS)]
                if any(reader.committed(*place) < reader.bounds(*place)[1] for place in places):
                    behind_at = time.monotonic()
            return time.monotonic() - behind_at > QUIET_SECONDS

        services.wait_until(is_quiet)


if __name__ == "__main__":
    sys.exit(main())
