"""The jobs that a late-materialisation factory has yet to create, as one waiting job that stands for them all."""

import re

from batchscope.producers.condor import headers
from batchscope.producers.condor.classads import ClassAd
from batchscope.schemas.ads import JobAd

# With QueryOpts.IncludeClusterAd, this gives each factory's own ad.
CONSTRAINT = "ProcId is undefined && JobMaterializeDigestFile isnt undefined"

# Values of JobMaterializePaused: it has run out of items, or its cluster was removed.
_FINISHED = (2, 3)
_MAX_JOBS = 2**31
# What a job that exists has added to its cluster's attributes, or a factory to count those jobs.
_NOT_INHERITED = re.compile(
    r"(Last|Remote|Cumulative|Committed|Num|Hold|Release|Remove|Vacate|Exit|Match_|MachineAttr|Resident|Jobs).*"
    r"|Job\w*Date|\w+Provisioned|(Memory|Cpus|GPUs\w*)Usage|GlobalJobId|EnteredCurrentStatus",
    re.IGNORECASE,
)


def unmade(ad: ClassAd, schedd: str, reported_at: int, rules: headers.Rules) -> JobAd | None:
    """From the ad of a factory, or of any job that it has made.

    It has the id of the last job, so that this job's own record takes its place in the end.
    """
    made, total = ad.integer("jobmaterializenextprocid"), ad.integer("totalsubmitprocs")
    paused = ad.integer("jobmaterializepaused")
    if made is None or total is None or not 0 <= made < total <= _MAX_JOBS or paused in _FINISHED:
        return None
    inherited = {name: value for name, value in ad.attributes.items() if not _NOT_INHERITED.fullmatch(name)}
    job = headers.job(ClassAd(inherited | {"ProcId": total - 1, "JobStatus": headers.IDLE}), schedd, reported_at, rules)
    job.count = total - made
    if paused:
        job.pending_reason = "JobMaterializePaused"
    elif ad.integer("jobmaterializemaxidle") is not None:
        job.pending_reason = "JobMaterializeMaxIdle"
    else:
        job.pending_reason = "JobMaterializeLimit"
    return job
