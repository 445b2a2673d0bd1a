"""A record's revision, from the facts behind it. A replay gives the same one, and a poorer record a lower one."""

from operator import attrgetter

from batchscope.processors.jobs.figures import ARITHMETIC
from batchscope.processors.jobs.merging import has_ended
from batchscope.processors.jobs.runs import Run
from batchscope.schemas.job import UNKNOWN

# From the weightiest part down. The whole stays below 2^53, which a JavaScript subscriber can hold, and the first
# part alone is above every revision that the `jobs` topic had before the ledger.
FIRST = ARITHMETIC << 49
_RANK = 1 << 46
_FIELD = 1 << 40
_FACT = 1 << 32
_MOST_CONTEXT = 1000
# What one listing of an ended run can have and another lack. Each of these counts one, and each amount far more.
_SAID = attrgetter(
    *("array_id", "name", "command", "group", "account", "partition", "nodes", "slot", "exit_code"),
    *("exit_signal", "started_at", "ended_at", "request_gpus"),
)


def of(run: Run, samples: int) -> int:
    """`samples` counts those of the hours in which it ran. Call it before they have changed the record.

    Each part can only grow as facts come. The rank and the number of known fields lead, so that they decide
    between the record in a store and one that is made anew after the run was forgotten.
    """
    job = run.job
    if job.replaced_by:
        rank = 5
    elif not run.facts:
        rank = 1 if job.source == "epochs" else 0
    elif job.status == UNKNOWN or not has_ended(job):
        rank = 2
    else:
        rank = 3 if job.source == "queue" else 4
    fields = 0
    if rank > 2:
        fields = len([value for value in _SAID(job) if value is not None])
        # Without its owner and its cores a run is in nobody's total.
        fields += 12 * ((job.user is not None) + (job.request_cpus is not None))
        fields += 10 * ((job.cpu_seconds is not None) + (job.peak_memory_bytes is not None))
        # From the facts, since one that states no memory limit takes the limit out of the record.
        fields += 5 * any(fact.request_memory_bytes is not None for fact in run.facts)
    times = sum([2 * (fact.seen_at or fact.ended_at or 0) for fact in run.facts]) + (job.status == UNKNOWN)
    known = rank * _RANK + (fields + bool(samples)) * _FIELD
    return FIRST + known + (len(run.facts) + min(run.context, _MOST_CONTEXT)) * _FACT + times + samples
