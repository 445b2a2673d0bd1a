"""Where a job's record may differ from the release's, because the release had it wrong. See docs/upgrading.md.

The right values are tested where they are derived. This only keeps every other field as it was.
"""

from tests.released.compare import Present

_OF_CPU_TIME = ("cpu_seconds", "cpu_efficiency", "wasted_core_hours")
_OF_A_RUN = ("wall_seconds", "core_hours", "cpu_efficiency", "hold_code")
# They were given more memory than they requested.
_IN_LARGER_SLOTS = ("6.0", "6.1", "7.0")
# Of the demo: it was held for memory, and then removed.
OUT_OF_MEMORY = "7068.0@submit2.synthetic.example"


def of(job):
    """By field, the value that it may have instead."""
    gained = ["badput_core_hours", "wasted_core_hours", "seen_at"]
    found = {}
    if job["scheduler"] == "htcondor":
        gained += ["name", *(_OF_A_RUN if job.get("started_at") else ())]
        found["account"] = job.get("group")
        if job["status"] == "running":
            found |= dict.fromkeys(_OF_CPU_TIME)
        if (job.get("command") or "").endswith("condor_dagman"):
            found["core_hours"] = None
        if job["job"].partition("@")[0] in _IN_LARGER_SLOTS:
            found["memory_efficiency"] = Present()
    found |= {name: Present() for name in gained if job.get(name) is None}
    return found
