"""Each fault gets one line that names its place, and the good input beside it is still processed."""

import socket

import pytest

from batchscope.cli.demo import SAMPLES
from batchscope.schemas import topics
from tests.support.processes import eventually
from tests.support.reading import query, search

PROFILE = SAMPLES / "slurm/alice/102_0_node01.h5"


@pytest.fixture
def refusing():
    """An address on loopback that is ours, and where nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


def test_bad_files_get_a_line_each_and_the_good_one_is_processed(deploy, tmp_path):
    folder = tmp_path / "input"
    folder.mkdir()
    (folder / "7_0_node01.h5").write_bytes(PROFILE.read_bytes()[:3000])
    (folder / "notes.txt").write_text("Call the vendor.\n")
    done = deploy().run("run", folder, "missing.h5", PROFILE, "--data", "d", expect=1)
    truncated, unknown, missing, summary = done.stderr.splitlines()
    assert "7_0_node01.h5: it is truncated" in truncated
    assert "passed over other files: notes.txt" in unknown
    assert "missing.h5: cannot read it (No such file" in missing
    assert "2 refused" in summary
    assert {row["job"] for row in query(["--data", tmp_path / "d"], "task.rss_bytes", "--by", "job")} == {"102"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ("produce", "slurm", PROFILE, "--kafka", "{}"),
        ("run", PROFILE, "--elasticsearch", "http://{}"),
        ("run", PROFILE, "--backfill", "--graphite", "{}"),
    ],
    ids=lambda arguments: arguments[-2],
)
def test_a_server_that_is_down_gets_one_line(deploy, refusing, arguments):
    done = deploy(kafka_timeout_seconds=1).run(*arguments[:-1], arguments[-1].format(refusing), expect=1)
    [line] = done.stderr.splitlines()
    assert refusing in line


def test_a_listener_cannot_look_once(deploy):
    assert "no last sample" in deploy().run("run", "--slurm-listen", "0", "--once", expect=2).stderr


def test_a_consumer_whose_sink_is_down_waits_and_commits_nothing(deploy, kafka, opensearch, refusing):
    site = deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url)
    site.run("produce", "condor", SAMPLES / "condor/queue.long")
    waiting = site.start("consume", "elasticsearch", "--elasticsearch", f"http://{refusing}")
    waiting.wait_for("Waiting for it")
    waiting.process.terminate()
    assert waiting.process.wait(30) == 1
    assert site.progress("elasticsearch", topics.ADS)[0] == 0

    site.start("consume", "elasticsearch")

    def all_indexed():
        assert len(search(opensearch.url, f"{site.prefix}-condor-jobs-*")) == 63

    eventually(all_indexed)
