"""Feeds a World through real servers and processes, while things go wrong in an order that a seed decides."""

import random
import shutil
import signal
import time
import uuid
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial

import httpx

from batchscope.consumers import sinks
from batchscope.processors import stages
from batchscope.runtime.kafka import admin
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.schemas import topics
from deploy.local import Graphite, Kafka, OpenSearch
from tests.faults.world import World
from tests.support.processes import Deployment, Service, eventually

SERVERS = ("kafka", "opensearch", "graphite")
SERVICES = ("worker-1", "worker-2", "elasticsearch", "graphite", "profiles", "history")
SESSION_SECONDS = 4
DRAIN_SECONDS = 240


def new_servers():
    """Not yet started. Requests over 100 kB get 413, which a poll's documents are."""
    return {"kafka": Kafka(), "opensearch": OpenSearch(["http.max_content_length: 100kb"]), "graphite": Graphite()}


class WrongResult(Exception):
    """Everything has caught up, and the servers do not hold the direct result."""


@dataclass
class Outcome:
    faults: list[str] = field(default_factory=list)
    # Services that ended by themselves and were started again, as a supervisor would.
    exits: list[str] = field(default_factory=list)


def run(seed, folder, servers, restarting=SERVERS, worker_program=None):
    """Raises WrongResult unless OpenSearch and Graphite end up with exactly the direct result."""
    graphite = servers["graphite"]
    site = Deployment(
        folder,
        f"f{seed}-{uuid.uuid4().hex[:8]}",
        kafka=servers["kafka"].bootstrap,
        elasticsearch=servers["opensearch"].url,
        graphite=f"{graphite.host}:{graphite.pickle_port}",
        graphite_settle_seconds=8,
        kafka_session_seconds=SESSION_SECONDS,
    )
    with closing(site):
        return Run(seed, site, servers, worker_program).play(restarting)


class Run:
    def __init__(self, seed, site, servers, worker_program):
        self._chance = random.Random(seed)
        self._site, self._servers, self._worker_program = site, servers, worker_program
        self._world = World(site.folder / "world", site.prefix, seed)
        self._publisher = Publisher(site.settings, admin.ensure_topics(site.settings), retry=True)
        self._profiles, self._history = site.folder / "profiles", site.folder / "history.log"
        self._profiles.mkdir()
        self._history.touch()
        self._commands = {
            "worker-1": ["process"],
            "worker-2": ["process"],
            **{sink.name: ["consume", sink.name] for sink in sinks.configured(site.settings)},
            "profiles": ["produce", "slurm", self._profiles, "--watch"],
            "history": ["produce", "condor", "--history-file", self._history],
        }
        self._running: dict[str, Service] = {}
        self._one_offs: list[tuple[list, Service]] = []
        self._outcome = Outcome()

    def play(self, restarting):
        faults = {f"kill {name}": partial(self._killed, name) for name in SERVICES}
        faults |= {f"restart {name}'s server": partial(self._restarted, name) for name in restarting}
        faults |= {"stall": self._stalled, "third worker": self._third_worker, "wipe": self._wiped, "429": self._full}
        faults["kill a one-off producer"] = self._one_off_killed
        order = self._chance.sample(sorted(faults), len(faults))
        deliveries = self._deliveries()
        shares = iter([deliveries[start :: 2 * len(order) + 1] for start in range(2 * len(order) + 1)])

        for name in SERVICES:
            self._start(name)
        self._deliver(next(shares))
        for name in ("worker-1", "worker-2"):
            self._running[name].wait_for("Working on")
        for name in order:
            self._outcome.faults.append(name)
            # So that the fault finds work in hand.
            self._deliver(next(shares))
            time.sleep(self._chance.uniform(0, 0.6))
            with faults[name]():
                self._deliver(next(shares))
                time.sleep(self._chance.uniform(0, 1))
            self._supervise()
        self._publisher.confirm()
        self._finish()
        return self._outcome

    def _deliveries(self):
        """Every piece, a quarter of them twice, in any order."""
        world = self._world
        pieces = [partial(self._publisher.send, batch) for batch in (*world.host_batches, *world.slurm_batches)]
        pieces += [partial(self._add_profile, path) for path in world.profiles]
        pieces += [partial(self._add_history, text) for text in world.history]
        pieces += [partial(self._one_off, ["produce", "condor", path]) for path in world.polls]
        pieces += [partial(self._one_off, ["produce", "rocm", world.workload])]
        pieces += self._chance.sample(pieces, len(pieces) // 4)
        return self._chance.sample(pieces, len(pieces))

    def _deliver(self, pieces):
        for piece in pieces:
            piece()

    def _add_profile(self, path):
        shutil.copy(path, self._site.folder / "arriving")
        (self._site.folder / "arriving").replace(self._profiles / path.name)

    def _add_history(self, text):
        with self._history.open("a") as file:
            file.write(text)

    def _one_off(self, command):
        self._one_offs.append((command, self._site.start(*command)))

    def _start(self, name):
        program = self._worker_program if name.startswith("worker") else None
        command = [*self._commands.get(name, ["process"])]
        data = {"BATCHSCOPE_DATA": str(self._site.folder / f"data-{name}")}
        self._running[name] = self._site.start(*command, env=data, program=program)

    def _supervise(self):
        """Start again what has ended, except a one-off command that succeeded."""
        for name, service in list(self._running.items()):
            if service.process.poll() is not None:
                assert "Traceback" not in service.log, service.log
                self._outcome.exits.append(
                    f"{name}, with status {service.process.returncode}: {service.log.splitlines()[-1]}"
                )
                self._start(name)
        started, self._one_offs = self._one_offs, []
        for command, service in started:
            if (status := service.process.poll()) is None:
                self._one_offs.append((command, service))
            elif status:
                self._one_off(command)

    @contextmanager
    def _killed(self, name):
        self._running[name].kill()
        yield
        self._start(name)

    @contextmanager
    def _wiped(self):
        name = self._chance.choice(SERVICES[:2])
        with self._killed(name):
            shutil.rmtree(self._site.folder / f"data-{name}", ignore_errors=True)
            yield

    @contextmanager
    def _stalled(self):
        """For long enough that its partitions go to another, who then finds a second writer."""
        stalled = self._running[self._chance.choice(SERVICES[:2])].process
        stalled.send_signal(signal.SIGSTOP)
        yield
        time.sleep(SESSION_SECONDS + 3)
        stalled.send_signal(signal.SIGCONT)

    @contextmanager
    def _third_worker(self):
        self._start("worker-3")
        yield
        third = self._running.pop("worker-3")
        third.wait_for("Working on")
        third.stop()

    @contextmanager
    def _restarted(self, name):
        self._servers[name].kill()
        yield
        self._servers[name].start()

    @contextmanager
    def _full(self):
        """The block that a full disk sets, under which every item of a bulk request gets 429."""
        url = f"{self._servers['opensearch'].url}/{self._site.prefix}-*/_settings"
        httpx.put(url, json={"index.blocks.read_only_allow_delete": True}, timeout=60)
        yield
        time.sleep(2)
        httpx.put(url, json={"index.blocks.read_only_allow_delete": None}, timeout=60)

    @contextmanager
    def _one_off_killed(self):
        self._one_off(["produce", "condor", self._chance.choice(self._world.polls)])
        yield
        self._one_offs[-1][1].kill()

    def _finish(self):
        """Judged only once every stage has caught up, so that a number that is too high cannot hide behind a lag."""
        site = self._site
        # One last pass each, from the positions that the killed services saved.
        for name in ("profiles", "history"):
            self._running.pop(name).kill()
            site.run(*self._commands[name], "--once", "--data", site.folder / f"data-{name}")
        groups = {"process": [stage.input for stage in stages.ALL]}
        groups |= {sink.name: sink.load().topics for sink in sinks.configured(site.settings)}

        def drained():
            self._supervise()
            assert not self._one_offs
            for group, subscribed in groups.items():
                for topic in subscribed:
                    committed, written = site.progress(group, topic)
                    assert committed == written, f"{group} lags on {topic.name}"

        eventually(drained, DRAIN_SECONDS)
        url = site.settings.elasticsearch
        try:
            eventually(lambda: self._world.check_opensearch(url, site.prefix), 10)
            # The ledger holds a job's samples back for a few seconds.
            eventually(lambda: self._world.check_ledger(url, site.prefix, site.records(topics.LEDGER)), 20)
            eventually(lambda: self._world.check_graphite(self._servers["graphite"]), 10)
            eventually(lambda: self._world.check_hours(url, site.prefix), 40)
        except AssertionError as error:
            raise WrongResult(f"after {self._outcome.faults}") from error
        assert [str(letter) for letter in site.records(topics.DEAD_LETTERS)] == []


@contextmanager
def started(servers):
    with ExitStack() as stack:
        yield {name: stack.enter_context(server) for name, server in servers.items()}
