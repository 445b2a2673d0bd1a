"""What a job wasted and what to request next time, said only where the data supports it."""

from batchscope.query.jobs.advice import cores, gpu, memory, restarts
from batchscope.query.jobs.advice.evidence import SHORTEST_SECONDS, Advice, Evidence

__all__ = ["SHORTEST_SECONDS", "Advice", "Evidence", "advise"]


def advise(evidence: Evidence) -> list[Advice]:
    """What broke the job comes first."""
    advice = [*memory.exhausted(evidence), *restarts.lost_runs(evidence)]
    if (evidence.run.wall_seconds or 0) >= SHORTEST_SECONDS:
        unbalanced = list(cores.unbalanced_tasks(evidence))
        advice += [*gpu.idle(evidence), *gpu.too_large(evidence)]
        advice += [*cores.idle(evidence, bool(unbalanced)), *unbalanced]
        advice += memory.unused(evidence)
    return advice
