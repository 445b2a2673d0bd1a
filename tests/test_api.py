from datetime import UTC, datetime

import pytest

from batchscope import api
from batchscope.cli.demo import SAMPLES
from tests.support import captures


def test_load_then_query(tmp_path):
    [refused] = api.load([SAMPLES / "slurm", tmp_path / "missing"], data=tmp_path, cluster="c")
    assert "missing: cannot read it" in refused

    start = datetime(2026, 12, 25, 8, 52, tzinfo=UTC)
    [result] = api.query("task.cpu_seconds", by="cluster", period=3600, start=start, data=tmp_path)
    samples = captures.task_samples(SAMPLES.glob("slurm/*/*.h5"), "c")
    used = [s.value for s in samples if s.metric == "task.cpu_seconds" and s.second >= start.timestamp()]
    assert (result.keys, result.count, result.sum) == ({"cluster": "c"}, len(used), pytest.approx(sum(used)))


def test_a_mistake_raises_the_declared_error(tmp_path):
    with pytest.raises(api.BatchscopeError, match="Did you mean cluster"):
        api.load([], data=tmp_path, clutser="c")
