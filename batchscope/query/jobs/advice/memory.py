"""Advice on memory. A warning rests on the least that the peak can have been, and a request on the most."""

import math
from collections.abc import Iterator

from batchscope.processors.jobs.figures import LOW_USE
from batchscope.query.jobs.advice.evidence import Advice, Evidence
from batchscope.query.units import human
from batchscope.schemas.job import Job

NEARLY_FULL = 0.9
# A cgroup's peak can include the page cache, which grows until it is this close to the limit.
AT_THE_LIMIT = 0.02
HEADROOM = 1.25
MIB, GIB = 2**20, 2**30
# HTCondor's hold codes for a job that its node stopped. A site's own policy can name memory whatever set it off.
_HELD_BY_ITS_NODE = (21, 34)


def was_stopped(job: Job) -> bool:
    """Whether it was killed or held for its memory."""
    if job.status not in ("held", "removed") or "memory" not in (job.hold_reason or "").lower():
        return job.status == "out_of_memory"
    return job.hold_code in _HELD_BY_ITS_NODE or (job.memory_efficiency or 0) >= NEARLY_FULL


def highest_peak(run: Job) -> float | None:
    """The most that its nodes together can have held."""
    return run.peak_memory_bytes and max(run.peak_memory_bytes, run.peak_memory_high_bytes or 0)


def may_be_cache(run: Job) -> bool:
    """Whether it completed with a peak that the page cache can explain."""
    return run.status == "completed" and NEARLY_FULL <= (run.memory_efficiency or 0) <= 1 + AT_THE_LIMIT


def exhausted(evidence: Evidence) -> Iterator[Advice]:
    run, samples, nodes = evidence.run, evidence.samples, evidence.node_count
    if not run.memory_limit or not nodes:
        return
    limit = run.memory_limit / nodes
    most = _fullest_node_at_most(evidence)
    is_last = not evidence.runs or run.run in (None, evidence.runs[-1].run)
    if was_stopped(run) or (is_last and was_stopped(evidence.job)):
        per_node = " per node" if nodes > 1 else ""
        text = f"It was stopped at its limit of {human(limit, 'bytes')}{per_node}, so its real need is not known."
        size = max(2 * limit, most * HEADROOM)
        text += " Try double." if size == 2 * limit else f" It may have reached {human(most, 'bytes')}."
        yield Advice("memory_exhausted", "It ran out of memory", text, request_line(run, size))
        return
    sampled = (samples and samples.node_peak_memory) or 0
    # The fullest node held at least the mean.
    peak = max((run.peak_memory_low_bytes or run.peak_memory_bytes or 0) / nodes, sampled)
    is_own = peak > (1 + AT_THE_LIMIT) * limit or NEARLY_FULL * limit <= sampled < (1 - AT_THE_LIMIT) * limit
    if peak >= NEARLY_FULL * limit and (is_own or run.status != "completed"):
        headline = "It used more memory than it requested" if peak > limit else "It nearly ran out of memory"
        text = f"{_peak_words(peak, limit, nodes)} A slightly larger input could get it stopped."
        yield Advice("memory_exhausted", headline, text, request_line(run, max(peak, most) * HEADROOM))


def unused(evidence: Evidence) -> Iterator[Advice]:
    run, samples, nodes = evidence.run, evidence.samples, evidence.node_count
    # A job that was cut short, lost a step or still runs may not have reached its peak.
    if run.status != "completed" or run.failed_step or not run.memory_limit or not nodes:
        return
    if not (total := highest_peak(run)):
        return
    limit = _asked(run, nodes, run.memory_limit / nodes)
    peak = _fullest_node_at_most(evidence)
    if peak < LOW_USE * limit and limit - peak * HEADROOM >= GIB / 2:
        is_by_node = nodes == 1 or (samples and samples.node_memory_ceiling)
        text = _peak_words(peak, limit, nodes) if is_by_node else _total_words(peak, limit, nodes)
        if total > (run.peak_memory_bytes or 0):
            text = text.replace("peaked at", "peaked at no more than")
        text += " This request leaves a quarter to spare, and a smaller job often starts sooner."
        headline = f"{1 - total / (limit * nodes):.0%} of its memory was never used"
        yield Advice("unused_memory", headline, text, request_line(run, peak * HEADROOM))


def request_line(run: Job, size: float) -> str:
    mib = rounded_mib(size)
    amount = f"{mib // 1024}G" if mib > 2048 else f"{mib}M"
    return f"request_memory = {amount}B" if run.scheduler == "htcondor" else f"#SBATCH --mem={amount}"


def rounded_mib(size: float) -> int:
    """Up to a size that a person would type."""
    step = 1024 if size > 2 * GIB else 128
    return math.ceil(size / MIB / step) * step


def _asked(run: Job, nodes: int, given: float) -> float:
    """For each node. A smaller request changes nothing of what a job is given beyond its request."""
    if run.scheduler == "htcondor":
        return min(run.request_memory_bytes or given, given)
    return min((run.asked_memory_bytes or math.inf) / nodes, given)


def _fullest_node_at_most(evidence: Evidence) -> float:
    samples, total = evidence.samples, highest_peak(evidence.run) or 0
    if samples and samples.node_memory_ceiling and samples.peak_memory:
        # What the scheduler saw beyond the samples may all have been on the fullest node.
        return samples.node_memory_ceiling + max(total - samples.peak_memory, 0)
    nodes, limit = evidence.node_count or 1, evidence.run.memory_limit or 0
    # Slurm holds each node to its share. Only a total above the whole limit shows that it did not.
    return min(total, limit / nodes) if nodes > 1 and total <= limit else total


def _peak_words(peak: float, limit: float, nodes: int) -> str:
    subject, each = ("Its fullest node", " per node") if nodes > 1 else ("It", "")
    return f"{subject} peaked at {human(peak, 'bytes')} of the {human(limit, 'bytes')} that it had{each}."


def _total_words(peak: float, limit: float, nodes: int) -> str:
    return f"Its {nodes} nodes together peaked at {human(peak, 'bytes')}, and each had {human(limit, 'bytes')}."
