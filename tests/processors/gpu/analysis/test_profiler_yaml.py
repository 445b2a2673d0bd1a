import numpy as np
import pytest

from batchscope.processors.gpu.analysis.api import Options, analyse, counters_needed
from batchscope.processors.gpu.analysis.expressions import BadFormula, parse
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.errors import WrongUsage

PANEL = """
Panel Config:
  id: 9900
  data source:
    - pc_sampling_table: {id: 9900}
    - metric_table:
        id: 9901
        title: Ours
        header: {metric: Metric, avg: Avg, std dev: Std Dev}
        metric:
          Share:
            avg: AVG((100 * A / B) if (B != 0) else None)
            max: MAX(MAX(A, B))
            std dev: STD(A)
            unit: (Req + $normUnit)
          Level:
            avg: SUM(SQ_ACCUM_PREV_HIRES) / SUM(End_Timestamp - Start_Timestamp) * $cu_per_gpu
            coll_level: SQ_LEVEL_WAVES
          Absent: {avg: AVG(NOT_COUNTED)}
          New function: {avg: MODE(A)}
          New variable: {avg: $colour}
    - metric_table:
        id: 9902
        metric:
          "::_1": {expr: "HIT[::_1] / $denom"}
          placeholder_range: {"::_1": $total_l2_chan}
"""
COUNTERS = {
    "A": [1, 3, 5],
    "B": [2, 12, 0],
    "SQ_LEVEL_WAVES/SQ_ACCUM_PREV_HIRES": [10, 20, 30],
    "HIT[0]": [0, 0, 0],
    "HIT[1]": [0, 4, 20],
}


def workload(architecture="gfx90a"):
    zeros, ids = np.zeros(3, dtype=np.int64), np.arange(3)
    system = {"gpu_arch": architecture, "cu_per_gpu": "4", "total_l2_chan": "2"}
    counters = {name: np.array(values) for name, values in COUNTERS.items()}
    return Workload(["k"], zeros, ids, zeros, zeros, ids, np.full(3, 10.0), counters, system)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "gfx90a").mkdir()
    (tmp_path / "gfx90a/panel.yaml").write_text(PANEL)
    return tmp_path


def test_loaded_tables_follow_the_built_in_ones(root):
    analysis = analyse(workload(), Options(definitions=root, average="mean"))
    assert analysis.tables[0].id == "2.1"
    (share, level, absent), channels = (table.metrics for table in analysis.tables[-2:])
    assert (share.value, share.max, share.unit, share.other) == (37.5, 12, "Req per kernel", {"Std Dev": 2})
    assert (level.value, absent.value) == (8, None)
    assert [channel.name for channel in channels] == ["0", "1"]
    assert (channels[1].max, channels[1].other) == (20, {"Q1": 2, "Median": 4, "Q3": 12})
    assert COUNTERS.keys() <= counters_needed(Options(definitions=root))

    by_sums = analyse(workload(), Options(definitions=root / "gfx90a"))
    assert by_sums.tables[-2].metrics[0].value == pytest.approx(100 * 4 / 14)


def test_what_is_skipped_is_named_and_the_rest_loads(root):
    for name, text in {"broken": "a: [", "deep": "[" * 60 + "]" * 60, "other": "a: 1"}.items():
        (root / f"gfx90a/{name}.yaml").write_text(text)
    analysis = analyse(workload(), Options(definitions=root))
    causes = ["broken.yaml", "nested", "no Panel Config", "pc_sampling_table", "function MODE", "variable $colour"]
    for cause, line in zip(causes, analysis.skipped, strict=True):
        assert cause in line
    assert analysis.tables[-1].id == "99.2"


def test_a_folder_without_the_definitions_is_wrong_usage(root):
    with pytest.raises(WrongUsage, match="no definitions for gfx942"):
        analyse(workload("gfx942"), Options(definitions=root))
    with pytest.raises(WrongUsage, match="no YAML definitions"):
        counters_needed(Options(definitions=root / "absent"))


@pytest.mark.parametrize(
    "formula",
    ["open('x')", "A.real", "'text'", "2 ** 8", "[A]", "lambda: 1", "A[B]", "AVG(x=A)", "AVG(*A)", "A +", "\0"]
    + [pytest.param(text, id=f"long{len(text)}") for text in ("A+" * 300 + "A", "-" * 40_000 + "A", "A" * 60_000)],
)
def test_anything_outside_the_notation_is_refused(formula):
    with pytest.raises(BadFormula):
        parse(formula)
