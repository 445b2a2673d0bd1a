import csv

import pytest

from tests.support import pages
from tests.support.pages import figures, get, refresh, rows, tiles
from tests.support.processes import batchscope
from tests.support.rocm import write_workload

site = pages.site

pytestmark = pytest.mark.slow


def load(site, folder, team):
    search = ["--elasticsearch", site.elasticsearch, "--prefix", site.prefix] if site.elasticsearch else []
    batchscope("run", folder, "--team", team, "--data", site.data, *search)
    refresh(site)


def test_versions_are_compared_and_another_team_s_workload_does_not_exist(site, tmp_path):
    for slow in (2000, 3000):
        load(site, write_workload(tmp_path / "train", [("gemm", 0, 1, 1 + slow), ("copy", 0, 5000, 6000)]), "ml")
    load(site, write_workload(tmp_path / "secret", [("hidden", 0, 1, 11)]), "bio")

    page = get(site, "/gpu?baseline=ml/train@1", user="ann")
    assert rows(page, "kernels") == [
        ["gemm", "75%", "1", "3 us", "3 us", "2 us", "+50.0%"],
        ["copy", "25%", "1", "1 us", "1 us", "1 us", "+0.0%"],
    ]
    assert "secret" not in page
    assert tiles(get(site, "/gpu?workload=ml/train&kernel=cop"))["Kernel time"] == "1 us"
    assert "No kernel of this workload" in get(site, "/gpu?workload=ml/train&kernel=nope")
    assert "No kernel of the baseline" in get(site, "/gpu?workload=ml/train&baseline=bio/secret&kernel=gemm")
    assert "Your teams have no GPU workloads" in get(site, "/gpu", user="bob")
    for parameter in ("workload", "baseline"):
        assert rows(get(site, f"/gpu?{parameter}=bio/secret"), "kernels")[0][0] == "hidden"
        refused, absent = (get(site, f"/gpu?{parameter}=bio/{name}", "ann", 404) for name in ("secret", "absent"))
        assert refused == absent.replace("absent", "secret")


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_the_roofline_has_the_ceilings_of_a_real_capture(site, shared_data):
    folder = shared_data / "rocm/mi200-mixbench"
    load(site, folder, "ml")
    with (folder / "roofline.csv").open() as file:
        measured = next(csv.DictReader(file))
    traces = figures(get(site, "/gpu"))["Roofline"]["data"]
    [hbm] = [trace for trace in traces if trace["name"].startswith("HBM:")]
    assert [y / x for x, y in zip(hbm["x"], hbm["y"], strict=True)] == pytest.approx(
        [float(measured["HBMBw"])] * 2, 0.02
    )
    [fp64] = [trace for trace in traces if trace["name"].startswith("FP64:")]
    assert fp64["y"] == pytest.approx([float(measured["FP64Flops"])] * 2, 0.02)


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_beside_a_baseline_it_shows_kernels_that_came_and_went_and_what_changed_most(site, tmp_path):
    counters = ["SQ_WAVES", "SQ_INSTS_SMEM", "SQ_INSTS_BRANCH", "SQ_INSTS_SALU"]
    for other, per_wave in (("old", (10, 10, 10)), ("fresh", (40, 5, 10))):
        counts = [100, *(100 * count for count in per_wave)]
        dispatches = [("gemm", 0, 1, 3001, *counts), (other, 0, 5000, 6000, *counts)]
        load(site, write_workload(tmp_path / "train", dispatches, counters), "ml")
    page = get(site, "/gpu?baseline=ml/train@1")
    kernels = [(row[0], row[-1]) for row in rows(page, "kernels")]
    assert kernels == [("gemm", "+0.0%"), ("fresh", "new"), ("old", "gone")]
    changed = [(row[0].partition(" in ")[0], row[3]) for row in rows(page, "changed")]
    assert list(dict.fromkeys(changed)) == [("SMEM", "+300.0%"), ("Branch", "-50.0%")]
