"""The current producers go on from the positions and the spool that the release's left."""

import os
import shutil
import socket
from collections import Counter
from datetime import datetime

import pytest

from deploy.local.network import free_port
from tests.released.compare import assert_kept
from tests.released.inputs import history_records
from tests.released.servers import messages
from tests.support.processes import eventually
from tests.support.slurm_live import captured, column_by_task, replay

pytestmark = pytest.mark.slow


@pytest.fixture
def site(deploy, kafka, tmp_path):
    return deploy(kafka=kafka.bootstrap, data=tmp_path / "data")


def test_a_followed_history_file_is_read_on_from_where_the_release_stopped(old, new, site, shared_data, tmp_path):
    records, history = history_records(shared_data / "condor/history.raw"), tmp_path / "history"
    for side, part, count in ((old, records[:7], 7), (new, records[7:], len(records))):
        with history.open("a") as file:
            file.writelines(part)
        side.run("produce", "condor", "--history-file", history, "--once", env=site.env)
        sent = Counter(ad["id"] for _, batch in messages(site, "history") for ad in batch["ads"])
        assert list(sent.values()) == [1] * count


def test_a_watched_folders_profiles_are_not_sent_again(old, new, site, shared_data, tmp_path):
    def sent_after(side, profile):
        shutil.copy(shared_data / "slurm/profile/alice" / profile, watched)
        side.run("produce", "slurm", watched, "--watch", "--once", env=site.env)
        batches = [batch for _, batch in messages(site, "samples") if batch["family"] == "task"]
        return Counter(series["dimensions"]["job"] for batch in batches for series in batch["series"])

    (watched := tmp_path / "profiles").mkdir()
    first, both = sent_after(old, "111_batch_node01.h5"), sent_after(new, "112_batch_node01.h5")
    assert both.keys() == {"111", "112"}
    assert both["111"] == first["111"]


@pytest.mark.parametrize("command", ["run --slurm-jobs", "produce slurm --jobs"])
def test_sacct_is_asked_only_for_what_the_release_has_not_read(old, new, site, command, tmp_path):
    (commands := tmp_path / "bin").mkdir()
    (commands / "sacct").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/asked\n')
    (commands / "sacct").chmod(0o755)

    def spans(side):
        side.run(*command.split(), "--once", env=site.env | {"PATH": os.fspath(commands)})
        lines = [line.split() for line in (tmp_path / "asked").read_text().splitlines()]
        (tmp_path / "asked").unlink()
        return [[datetime.fromisoformat(words[words.index(flag) + 1]) for flag in ("-S", "-E")] for words in lines]

    reached, (start, _) = spans(old)[-1][1], spans(new)[0]
    # Without a position it would go back a day.
    assert 0 <= (reached - start).total_seconds() <= 3600


def test_the_listener_forwards_the_releases_spool_and_continues_its_series(old, new, shared_data, tmp_path):
    requests = captured(shared_data, "22.05")
    questions = [f"query task.{name} --by job,step,task --format jsonl" for name in ("cpu_seconds", "cpu_cores")]

    def listen(side, command, data, part, until=None, env=None):
        port = free_port()
        quick = {"BATCHSCOPE_PUBLISH_SECONDS": "0.5", **(env or {})}
        with side.service(*command.split(), f"127.0.0.1:{port}", "--data", data, env=quick) as service:
            service.wait_for("Listening for Slurm")
            replay(port, part)
            if until:
                eventually(lambda: assert_stored(side, data, until))
                service.stop()

    def assert_stored(side, data, sent):
        used = sum(value for rows in column_by_task(sent, "CPUTime").values() for _, value in rows)
        rows = side.answers(questions[:1], ["--data", data])[questions[0]]
        assert sum(row["sum"] for row in rows) == pytest.approx(used)

    whole, upgraded = tmp_path / "whole", tmp_path / "upgraded"
    listen(old, "run --slurm-listen", whole, requests, until=requests)

    listen(old, "run --slurm-listen", upgraded, requests[:8], until=requests[:8])
    # This port is bound and does not listen, so the broker is down and the requests stay in the spool.
    with socket.socket() as broker:
        broker.bind(("127.0.0.1", 0))
        down = {"BATCHSCOPE_KAFKA": f"127.0.0.1:{broker.getsockname()[1]}"}
        listen(old, "produce slurm --listen", upgraded, requests[8:20], env=down)
    listen(new, "run --slurm-listen", upgraded, requests[20:], until=requests)

    assert_kept(old.answers(questions, ["--data", whole]), new.answers(questions, ["--data", upgraded]))
