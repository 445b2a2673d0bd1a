"""Fixtures for real servers and real input, and the rules for slow and skipped tests.

The session's servers are shared by all tests, and may be a site's own: name everything after `prefix`, and never
stop them. A test that stops or reconfigures a server starts its own with `start_server`.
"""

import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from deploy.local import CondorPool, Elasticsearch, Graphite, GraphiteAddress, InfluxDB, Kafka, OpenSearch, Unavailable
from deploy.local.graphite import REPLAY_RETENTION
from deploy.local.server import Server
from deploy.local.slurm import Slurm
from tests.support.processes import Deployment

SERVER_FIXTURES = {"kafka", "opensearch", "elastic", "graphite", "influxdb", "condor_pool", "slurm", "start_server"}


@dataclass(frozen=True)
class KafkaAddress:
    bootstrap: str


@dataclass(frozen=True)
class SearchAddress:
    url: str


@contextmanager
def running(server: Server) -> Iterator[Server]:
    with ExitStack() as stack:
        try:
            stack.enter_context(server)
        except Unavailable as error:
            pytest.skip(str(error))
        yield server


@pytest.fixture(scope="session")
def kafka() -> Iterator[KafkaAddress]:
    if existing := os.environ.get("TEST_KAFKA"):
        yield KafkaAddress(existing)
    else:
        with running(Kafka()) as server:
            yield KafkaAddress(server.bootstrap)


@pytest.fixture(scope="session")
def opensearch() -> Iterator[SearchAddress]:
    """A local OpenSearch, or the Elasticsearch or OpenSearch that TEST_ELASTICSEARCH names."""
    if existing := os.environ.get("TEST_ELASTICSEARCH"):
        yield SearchAddress(existing.rstrip("/"))
    else:
        with running(OpenSearch()) as server:
            yield SearchAddress(server.url)


@pytest.fixture(scope="session")
def elastic() -> Iterator[SearchAddress]:
    """Always a local Elasticsearch, in Elastic's cut-down build."""
    with running(Elasticsearch()) as server:
        yield SearchAddress(server.url)


@pytest.fixture(scope="session")
def graphite() -> Iterator[GraphiteAddress]:
    if existing := os.environ.get("TEST_GRAPHITE"):
        yield GraphiteAddress.parse(existing)
    else:
        with running(Graphite(retention=REPLAY_RETENTION)) as server:
            yield GraphiteAddress(server.url, server.host, server.pickle_port, server.line_port)


@pytest.fixture(scope="session")
def influxdb() -> Iterator[InfluxDB]:
    with running(InfluxDB()) as server:
        yield server


@pytest.fixture(scope="session")
def condor_pool() -> Iterator[CondorPool]:
    with running(CondorPool()) as pool:
        yield pool


@pytest.fixture(scope="session")
def slurm() -> Iterator[Slurm]:
    """Only its administrator, and the operators that a test names, see the jobs of others."""
    with running(Slurm(["PrivateData=jobs"], ["PrivateData=jobs"])) as cluster:
        yield cluster


@pytest.fixture
def start_server() -> Iterator[Callable[[Server], Server]]:
    """Starts a server for this test alone: `broker = start_server(Kafka())`."""
    with ExitStack() as stack:
        yield lambda server: stack.enter_context(running(server))


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """Captures from real systems, which are kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip(f"the captures are not in {folder}")
    return folder


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory) -> Path:
    """A data folder that holds the day of the synthetic cluster. All tests share it, so only read it."""
    from batchscope import demo
    from batchscope.runtime.settings import Settings

    folder = tmp_path_factory.mktemp("demo-data")
    assert demo.fill(Settings(data=folder)) == []
    return folder


@pytest.fixture
def prefix() -> str:
    """A name that no other test or run has, and that is valid in a topic, an index and a Graphite path."""
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def deploy(tmp_path, prefix) -> Iterator[Callable[..., Deployment]]:
    """Runs the product's commands against the servers that it is given: `deploy(kafka=kafka.bootstrap)`."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(closing(Deployment(tmp_path, prefix, **settings)))


@pytest.fixture(scope="session", autouse=True)
def no_settings_from_the_shell() -> Iterator[None]:
    # For the whole session, so that fixtures of a wider scope than one test are covered too.
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.upper().startswith("BATCHSCOPE_")]:
            patch.delenv(name)
        yield


@pytest.hookimpl(tryfirst=True)  # before -m deselects
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        # A parameter may have a fixture's name.
        parameters = item.callspec.params if hasattr(item, "callspec") else ()
        fixtures = set(getattr(item, "fixturenames", ())) - set(parameters)
        if fixtures & SERVER_FIXTURES:
            item.add_marker(pytest.mark.slow)
        # Tests mostly wait, so they run in several processes, each with its own servers. There must be only one
        # pool, since the host agent would find the jobs of both under the same ids. The same goes for Slurm.
        group = "pool" if "condor_pool" in fixtures else "slurm" if "slurm" in fixtures else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skip_in_ci((yield))


def fail_skip_in_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        _file, _line, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped when CI=true. {reason}"
    return report


@pytest.fixture(autouse=True)
def log_level_as_found() -> Iterator[None]:
    """A command that runs inside the test process sets it, which would change what later tests capture."""
    yield
    logging.getLogger("batchscope").setLevel(logging.NOTSET)
    logging.getLogger().setLevel(logging.WARNING)


@pytest.fixture(params=["sqlite", pytest.param("opensearch", marks=pytest.mark.slow)])
def each_store(request, prefix):
    """An empty store of each engine."""
    from tests.support.stores import search_store, sqlite_store

    is_sqlite = request.param == "sqlite"
    with sqlite_store() if is_sqlite else search_store(request.getfixturevalue(request.param).url, prefix) as opened:
        yield opened


@pytest.fixture(scope="session")
def nvml_library(tmp_path_factory):
    from deploy.local import gpus

    return gpus.build(tmp_path_factory.mktemp("nvml"))
