"""The captures, in three parts that depend on each other: jobs, polls and minutes of one go on in the next."""

import os
import re
import shutil
from typing import ClassVar

AFTER_THE_CAPTURES = 1_798_196_400  # 2026-12-25T11:00:00Z

# Made up, since no job in the captures ran out of memory.
KILLED_FOR_MEMORY = """\
JobIDRaw|JobID|User|Partition|State|Submit|Start|End|ElapsedRaw|NodeList|AllocTRES|ReqMem|ExitCode|JobName
600|600|bob|batch|OUT_OF_MEMORY|1798195000|1798195000|1798195060|60|node01|cpu=1,mem=100M,node=1|100M|0:125|greedy
"""

# The release's metrics were wrong for DAGMan, and for job 20.0, which its owner removed while it ran.
CORRECTED = re.compile(r"(?m)^(JobUniverse = 7|ClusterId = 20)$")


class Inputs:
    # The workload belongs to a job, so that a report has a GPU profile.
    env: ClassVar = {"BATCHSCOPE_JOB": "104"}

    def __init__(self, shared, release_folder, scratch):
        listings, cli, condor = release_folder / "tests/data/slurm-jobs", shared / "slurm/cli", shared / "condor"
        # Step 106.0 was killed, and its file has no tables.
        profiles = [path for path in sorted(shared.glob("slurm/profile/*/*.h5")) if path.name != "106_0_node01.h5"]
        history = _thirds(condor / "history.raw", scratch)
        epochs = _thirds(condor / "epoch_history.raw", scratch)
        queue = scratch / "queue.long"
        ads = (condor / "queue.long").read_text().split("\n\n")
        queue.write_text("\n\n".join(ad for ad in ads if not CORRECTED.search(ad)))
        # Listings are in the order of time. Each part is {the producer: its paths}.
        self.parts = [
            {
                "slurm": [cli / "squeue.json", cli / "squeue.finished.json", listings / "squeue.running.txt"],
                "condor": [queue, condor / "startd.json"],
                "rocm": [shared / "rocm/mi200-vcopy"],
            },
            {"slurm": [listings / "squeue.requeued.txt", listings / "sacct.running.txt"], "condor": []},
            {"slurm": [listings / "squeue.finished.txt", listings / "sacct.finished.txt"], "condor": []},
        ]
        for number, part in enumerate(self.parts):
            part["slurm"] += profiles[number::3]
            part["condor"] += [history[number], epochs[number]]
        self.everything = self.paths(0, 1, 2)

        # With these too, every query of the dashboards has something to find.
        daemons = [condor / f"{name}.long" for name in ("schedd", "collector", "negotiator", "accounting")]
        nodes, killed = shutil.copy(cli / "sinfo.json", scratch), scratch / "sacct.killed.txt"
        os.utime(nodes, (AFTER_THE_CAPTURES - 3600,) * 2)  # it has no time of its own
        killed.write_text(KILLED_FOR_MEMORY)
        self.for_charts = [*self.everything, *daemons, nodes, killed]

    def paths(self, *numbers):
        return [path for number in numbers for paths in self.parts[number].values() for path in paths]


def history_records(path):
    return re.findall(r"(?ms)^.*?^\*\*\*[^\n]*\n", path.read_text())


def _thirds(path, scratch):
    records = [record for record in history_records(path) if not CORRECTED.search(record)]
    parts = [scratch / f"{path.stem}-{number}.raw" for number in range(3)]
    for number, part in enumerate(parts):
        part.write_text("".join(records[number * len(records) // 3 : (number + 1) * len(records) // 3]))
    return parts
