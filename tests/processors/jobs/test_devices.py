"""The agent's samples of GPUs and energy, through the minute fold and the ledger to the report and the totals."""

import sqlite3

import numpy as np
import pytest

from batchscope import api
from batchscope.processors.minutes.fold import MinuteFold
from batchscope.producers import stored
from batchscope.query.jobs.report import report
from batchscope.query.usage import UsageQuestion, usage
from batchscope.query.viewer import ADMIN, Viewer
from batchscope.runtime.settings import Settings
from batchscope.schemas.samples import SampleBatch, Series
from batchscope.schemas.statistics import StatBatch
from tests.support.condor import only
from tests.support.jobs import GIB, condor_job, load, slurm_job
from tests.support.ledger import Ledger, feed
from tests.support.stores import T0, sqlite_store

KWH = 3.6e6


@pytest.fixture
def store():
    with sqlite_store() as opened:
        yield opened


def sampled(store, family, values, job="7", minutes=60, **dimensions):
    seconds = T0 + 30 * np.arange(2 * minutes)
    columns = {f"{family}.{name}": np.full(len(seconds), float(value)) for name, value in values.items()}
    batch = SampleBatch(
        family, [Series({"cluster": "alpha", "job": job, "instance": "n1", **dimensions}, seconds, columns)]
    )
    results = MinuteFold(sqlite3.connect(":memory:"), Settings()).apply([batch]).results
    store.put_statistics(only(StatBatch, results))
    feed(store, results)


def gpu(store, name, busy, gib=0, **options):
    """It draws 300 W."""
    values = {"busy_percent": busy, "memory_used_bytes": gib * GIB, "memory_total_bytes": 80 * GIB}
    values |= {"energy_joules": 9000, "idle_energy_joules": 90 * (100 - busy)}
    sampled(store, "job_gpu", values, model="H100", gpu=name, **options)


def test_a_job_that_idles_one_of_two_gpus_has_its_figures_everywhere(each_store):
    slurm_job(each_store, gpus=2)
    gpu(each_store, "a", 80, gib=30)
    gpu(each_store, "b", 0)
    sampled(each_store, "job_energy", {"estimated_cpu_joules": 3000})
    shown = report(each_store, Viewer("ana"), "7", grams_per_kwh=400)
    run = shown.run
    assert (run.gpu_efficiency, run.wasted_gpu_hours) == pytest.approx((0.4, 1.2))
    assert (run.gpu_model, run.peak_gpu_memory_bytes) == ("H100", 30 * GIB)
    joules = (run.gpu_energy_joules, run.idle_energy_joules, run.cpu_energy_joules, run.energy_joules)
    assert [each / KWH for each in joules] == pytest.approx([0.6, 0.36, 0.1, 0.7])
    assert shown.co2_grams == pytest.approx(280)
    assert [(track.title, set(track.minutes.values())) for track in shown.tracks] == [("GPU 1", {80}), ("GPU 2", {0})]
    assert [(each.headline, each.request) for each in shown.advice] == [
        ("It left 1 of its 2 GPUs idle", "#SBATCH --gres=gpu:1")
    ]
    [total] = usage(each_store, ADMIN, UsageQuestion(), T0 + 86400, Settings(co2_grams_per_kwh=400)).rows
    names = ("wasted_gpu_hours", "energy_kwh", "estimated_energy_kwh", "idle_energy_kwh", "co2_kg")
    assert [total[name] for name in names] == pytest.approx([1.2, 0.7, 0.1, 0.36, 0.28])

    repaired = Ledger()
    repaired.settle(*(item for step in stored.EVERYTHING for item in step.read(each_store, "")))
    [again] = repaired.jobs()
    assert (again.gpu_efficiency, again.energy_joules) == (run.gpu_efficiency, run.energy_joules)


@pytest.mark.parametrize(
    ("busy", "gib", "advice"),
    [
        (0, 0, ["Its GPU was idle 100% of the time"]),
        (20, 8, ["It would fit a smaller GPU or a slice"]),
        (20, 40, []),
        (90, 8, []),
    ],
)
def test_advice_on_one_gpu(store, busy, gib, advice):
    slurm_job(store, gpus=1)
    gpu(store, "a", busy, gib)
    assert [each.headline for each in report(store, ADMIN, "7").advice] == advice


def test_an_idle_gpu_that_holds_data_is_not_advised_away(store):
    slurm_job(store, gpus=2)
    gpu(store, "a", 80, gib=70)
    gpu(store, "b", 0, gib=70)
    assert [each.request for each in report(store, ADMIN, "7").advice] == [None]


def test_the_agent_outranks_slurms_profiles(store):
    slurm_job(store, gpus=1)
    load(store, [("n1", 8, 10)], gpu_percent=10)
    assert report(store, ADMIN, "7").run.gpu_efficiency == pytest.approx(0.1)
    gpu(store, "a", 70)
    assert report(store, ADMIN, "7").run.gpu_efficiency == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("gpus", "minutes", "said"),
    [(1, 60, "found 2 GPUs for it, and it was given 1"), (3, 60, "it was given 3"), (2, 30, "cover too little")],
)
def test_samples_that_do_not_fit_the_allocation_give_no_figure(store, gpus, minutes, said):
    slurm_job(store, gpus=gpus)
    for name in "ab":
        gpu(store, name, 50, minutes=minutes)
    shown = report(store, ADMIN, "7")
    assert (shown.run.gpu_efficiency, shown.run.energy_joules, shown.advice) == (None, None, [])
    assert said in " ".join(shown.notes)


def test_htcondors_own_figures_stand_until_the_agent_finds_the_gpu_shared(store):
    condor_job(store, request_gpus=1, starts=1, ad={"GPUsAverageUsage": 0.9, "GPUsMemoryUsage": 2048})
    run = report(store, ADMIN, "2.0").run
    assert (run.gpu_efficiency, run.peak_gpu_memory_bytes) == (0.9, 2 * GIB)
    sampled(store, "job_gpu", {"shared": 1}, job="2.0@s", model="H100", gpu="a")
    shown = report(store, ADMIN, "2.0")
    assert (shown.run.gpu_efficiency, shown.run.peak_gpu_memory_bytes) == (None, None)
    assert "It shared a GPU with other jobs" in " ".join(shown.notes)


def from_sacct(folder, requested="cpu=8", given="cpu=8,gres/gpu=1", step="gres/gpuutil=0", energy="0"):
    times = f"COMPLETED|{T0}|{T0}|{T0 + 3600}|n1"
    (folder / "sacct").write_text(
        "JobIDRaw|State|Submit|Start|End|NodeList|ReqTRES|AllocTRES|ConsumedEnergyRaw|TRESUsageInTot\n"
        f"7|{times}|{requested}|{given}|{energy}|\n7.batch|{times}||{given}|{energy}|{step}\n"
    )
    assert api.load(folder / "sacct", data=folder) == []
    return api.job(7, data=folder)


@pytest.mark.parametrize(
    ("listing", "efficiency"),
    [
        ({}, 0),
        ({"step": "gres/gpuutil=100"}, None),
        ({"step": "mem=1M"}, None),
        ({"given": "cpu=8,gres/gpu:1g.10gb=1,gres/gpu=1"}, None),
    ],
)
def test_slurms_peak_only_proves_that_a_gpu_was_never_used(tmp_path, listing, efficiency):
    shown = from_sacct(tmp_path, **listing)
    assert shown["run"]["gpu_efficiency"] == efficiency
    assert ("idle_gpu" in [each["kind"] for each in shown["advice"]]) == (efficiency == 0)


@pytest.mark.parametrize(
    ("given", "energy", "joules"), [("cpu=64", "720000", 720_000), ("cpu=8", "720000", None), ("cpu=64", "0", None)]
)
def test_slurms_energy_counts_only_for_a_job_with_whole_nodes(tmp_path, given, energy, joules):
    assert from_sacct(tmp_path, given=given, energy=energy)["run"]["energy_joules"] == joules
