"""CPU per ad from a history file to finished documents, against HTCondor's own condor_adstash."""

import json
import random
import re
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

import batchscope
from batchscope.consumers.condor.history import documents
from batchscope.producers.condor.history import files
from batchscope.producers.files import paths
from batchscope.runtime.settings import Settings
from batchscope.schemas.history import HistoryBatch
from benchmarks.measure import Figure, usage_of
from deploy.local import conda

ADS = 20_000
# What a run over this many costs is start-up, and is subtracted on both sides.
FEW_ADS = 100
USERS = 50
REPEATS = 5
QUEUE = Path(batchscope.__file__).parent / "samples/condor/queue.long"
_NOT_IN_HISTORY = {"ServerTime", "RemoteHost", "PublicClaimId", "ShadowBday"}


def figures(scratch: Path) -> Iterator[Figure]:
    htcondor = conda.provide("adstash", ["htcondor=25.7.2", f"python {sysconfig.get_python_version()}.*"])
    # Builds of one Python version differ by a fifth in speed, so the goal is judged with both on adstash's.
    python = htcondor / "bin/python"
    contenders = {
        "adstash": partial(_adstash, htcondor),
        "a followed history file to documents": partial(_batchscope, python, "follow"),
        "the same, and encoded, which adstash's are not": partial(_batchscope, python, "follow,encode"),
        "a plain argument, encoded, on this environment's Python": partial(_batchscope, sys.executable, "encode"),
    }
    seconds = {}
    for count in (FEW_ADS, ADS):
        path = scratch / f"history-{count}"
        path.write_text("".join(history(count)))
        # In turns, so that a slow spell of the machine falls on all.
        turns = [[run(path, count) for run in contenders.values()] for _ in range(REPEATS)]
        seconds[count] = np.min(turns, axis=0)
    theirs, *ours = (seconds[ADS] - seconds[FEW_ADS]) / (ADS - FEW_ADS) * 1e6
    for work, cost, goal in zip(list(contenders)[1:], ours, (0.2, None, None), strict=True):
        yield Figure(work, cost, "µs an ad", "condor_adstash", theirs, goal)


def _batchscope(python: str | Path, way: str, path: Path, count: int) -> float:
    env = {"PYTHONPATH": sysconfig.get_path("purelib")}
    used = usage_of([python, "-m", __name__, way, path], env, cwd=Path(__file__).parent.parent)
    assert int(used.stdout) == count, f"{used.stdout.strip()} documents from {count} ads"
    return used.cpu_seconds


def _documents(way: str, path: Path) -> Iterator[object]:
    """To follow is `--history-file`, which keeps a position as adstash does."""
    followed = files.follow(path, Settings(), lambda _: None, once=True)
    for item in followed if "follow" in way else paths.read([path], Settings()):
        if isinstance(item, HistoryBatch):
            for document in documents(item):
                yield msgspec.json.encode(document.body) if "encode" in way else document


def _adstash(prefix: Path, path: Path, _count: int) -> float:
    """With the null interface, which converts each ad and writes nothing: the cheapest that adstash can be."""
    config, log, checkpoint = (path.with_name(f"adstash.{name}") for name in ("conf", "log", "json"))
    config.write_text(f"LIBEXEC = {prefix}/libexec/condor\n")
    log.unlink(missing_ok=True)
    command: list[str | Path] = [prefix / "bin/python", prefix / "bin/condor_adstash", "--standalone"]
    command += ["--ad_file", path, "--interface", "null", "--checkpoint_file", checkpoint]
    command += ["--log_file", log, "--log_level", "INFO"]
    used = usage_of(command, {"CONDOR_CONFIG": str(config)}, cwd=path.parent)
    assert "ERROR" not in log.read_text(), log.read_text()
    return used.cpu_seconds


def history(count: int) -> Iterator[str]:
    """The sample's running jobs, as they would end. Clusters of about ten jobs of many users finish interleaved."""
    chance = random.Random(0)
    printed = [dict(re.findall(r"(?m)^(\w+) = (.*)$", ad)) for ad in QUEUE.read_text().split("\n\n")]
    running = [ad for ad in printed if ad.get("JobStatus") == "2" and ad.get("JobUniverse") == "5"]
    clusters = [_cluster(number, chance.choice(running), chance) for number in range(count // 10)]
    offset = 0
    for number in range(count):
        cluster = clusters[min(max(number // 10 + chance.randint(-20, 20), 0), len(clusters) - 1)]
        ad = {**cluster, **_ending(cluster, number, chance)}
        banner = " ".join(f"{name} = {ad[name]}" for name in ("ClusterId", "ProcId", "Owner", "CompletionDate"))
        in_the_schedds_order = sorted(ad, key=lambda name: (len(name), name.lower()))
        text = "".join(f"{name} = {ad[name]}\n" for name in in_the_schedds_order) + f"*** Offset = {offset} {banner}\n"
        offset += len(text)
        yield text


def _cluster(number: int, model: dict[str, str], chance: random.Random) -> dict[str, str]:
    user = f"user{chance.randrange(USERS)}"
    ad = {name: value.replace(model["Owner"].strip('"'), user) for name, value in model.items()}
    ad |= _literals(ClusterId=1000 + number, QDate=1_790_000_000 + number * 30, Iwd=f"/home/{user}/run{number}")
    return {name: value for name, value in ad.items() if name not in _NOT_IN_HISTORY}


def _ending(cluster: dict[str, str], number: int, chance: random.Random) -> dict[str, str]:
    start, wall = int(cluster["QDate"]) + chance.randint(1, 7200), chance.randint(60, 40_000)
    end, memory, disk = start + wall, chance.randint(50_000, 4_000_000), chance.randint(1000, 9_000_000)
    node, received = f"node{chance.randrange(2000)}.example.org", chance.randrange(10**9)
    ending = _literals(
        **dict.fromkeys(["JobStartDate", "JobCurrentStartDate", "JobCurrentStartExecutingDate"], start),
        **dict.fromkeys(["LastMatchTime", "TransferInStarted", "TransferInFinished"], start),
        **dict.fromkeys(["CompletionDate", "EnteredCurrentStatus", "JobFinishedHookDone", "LastJobLeaseRenewal"], end),
        **dict.fromkeys(["TransferOutStarted", "TransferOutFinished"], end),
        **dict.fromkeys(["CommittedTime", "ActivationDuration", "ActivationExecutionDuration"], wall),
        **dict.fromkeys(["RemoteWallClockTime", "LastRemoteWallClockTime", "CumulativeSlotTime"], float(wall)),
        **dict.fromkeys(["RemoteUserCpu", "CumulativeRemoteUserCpu"], float(chance.randrange(wall))),
        **dict.fromkeys(["RemoteSysCpu", "CumulativeRemoteSysCpu"], float(chance.randrange(wall // 20))),
        **dict.fromkeys(["ResidentSetSize_RAW", "ImageSize_RAW"], memory),
        **dict.fromkeys(["ResidentSetSize", "ImageSize"], memory - memory % 25_000 + 25_000),
        ProcId=number,
        GlobalJobId=f"submit.example.org#{cluster['ClusterId']}.{number}#{cluster['QDate']}",
        JobStatus=4,
        LastJobStatus=2,
        ExitCode=int(chance.random() < 0.1),
        CommittedSlotTime=float(wall),
        CpusUsage=round(chance.random(), 15),
        DiskUsage_RAW=disk,
        DiskUsage=disk - disk % 25_000 + 25_000,
        BytesRecvd=float(received),
        BytesSent=float(chance.randrange(10**8)),
        Args=f"--seed {chance.getrandbits(32)}",
        Out=f"out/{number}.out",
        Err=f"out/{number}.err",
        LastRemoteHost=f"slot1_{chance.randint(1, 64)}@{node}",
        LastPublicClaimId=f"<{node}:9618>#{start}#{chance.randrange(1000)}#...",
    )
    return ending | {"TransferInputStats": f"[ CedarSizeBytesTotal = {received}; CedarFilesCountTotal = 3 ]"}


def _literals(**values: float | str) -> dict[str, str]:
    return {name: json.dumps(value) for name, value in values.items()}


if __name__ == "__main__":
    print(sum(1 for _ in _documents(sys.argv[1], Path(sys.argv[2]))))
