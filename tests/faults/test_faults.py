"""The short form. `./dev faults` runs many seeds."""

import sys

import pytest

from tests.faults import cold_starts, harness

# A worker with the order of its checkpoint broken: it commits first, and takes its time.
COMMITS_FIRST = """
import asyncio
from faust.types import TP
from batchscope.cli.main import main
from batchscope.processors.worker.agent import StageAgent

checkpoint = StageAgent.checkpoint

async def committing_first(self):
    if ends := {TP(self._topic, p): messages[-1].offset + 1 for p, messages in self._waiting.items() if messages}:
        await self._app.consumer._commit(ends)
    await checkpoint(self)

StageAgent.checkpoint = committing_first
main()
"""


@pytest.fixture(scope="module")
def servers():
    with harness.started(harness.new_servers()) as started:
        yield started


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_seeded_run_of_every_fault_is_exact(servers, tmp_path):
    harness.run(0, tmp_path, servers)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_harness_fails_a_worker_that_commits_before_its_output(servers, tmp_path):
    with pytest.raises(harness.WrongResult):
        harness.run(0, tmp_path, servers, restarting=(), worker_program=[sys.executable, "-c", COMMITS_FIRST])


def test_cold_starts_on_a_backlog_skip_nothing(deploy, kafka):
    cold_starts.run(deploy(kafka=kafka.bootstrap), 3)
