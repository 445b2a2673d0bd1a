"""Rules on one user's jobs going wrong together."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from batchscope.alerts.moment import Moment, list_path
from batchscope.query.jobs import ledger
from batchscope.query.jobs.views import outcome
from batchscope.query.units import human
from batchscope.schemas.alerts import Alert
from batchscope.schemas.collections.ledger import LEDGER
from batchscope.schemas.documents import Between, Where
from batchscope.schemas.job import FAILURES, HOUR, Job

# HTCondor's codes for holds that the owner asked for: condor_hold, a submit on hold, and spooling.
_WANTED_HOLDS = (1, 15, 16)


def failure_burst(moment: Moment) -> Iterator[Alert]:
    for (cluster, user), failed in _bursts(moment, filter(lambda job: job.ends_job, moment.ended(HOUR, FAILURES))):
        sums = moment.ledger.sums(LEDGER, {"cluster": cluster, "user": user}, [], [moment.time - HOUR, moment.time])
        ended = round(sum(each.amounts.get("jobs", 0) for each in sums))
        if 2 * len(failed) < ended:
            continue
        [(reason, count)] = Counter(map(outcome, failed)).most_common(1)
        example = max((job for job in failed if outcome(job) == reason), key=lambda job: (job.ended_at, job.id))
        yield Alert(
            rule="failure_burst",
            subject=f"{cluster}/{user}",
            cluster=cluster,
            user=user,
            evidence=f"{len(failed):,} of {user}'s {ended:,} jobs that ended in the last hour failed, "
            f"{count:,} with: {reason}.",
            cost=f"They held {human(sum(job.core_hours or 0 for job in failed))} core-hours.",
            fix=f"See why with `batchscope job {example.label}`, and hold the rest until that is mended.",
            path=list_path(user=user, cluster=cluster, status=example.status),
        )


def hold_burst(moment: Moment) -> Iterator[Alert]:
    lately: Where = {"held_at": Between(moment.time - HOUR), "queued": True, "in_totals": True}
    held = (job for job in ledger.records(moment.ledger, lately) if job.hold_code not in _WANTED_HOLDS)
    for (cluster, user), jobs in _bursts(moment, filter(moment.is_watched, held)):
        # Reasons of one kind differ in their numbers and the names of files.
        kinds = [job.hold_code or re.sub(r"\d+", "", job.hold_reason or job.pending_reason or "") for job in jobs]
        [(kind, count)] = Counter(kinds).most_common(1)
        example = jobs[kinds.index(kind)]
        reason = (example.hold_reason or example.pending_reason or "no reason given")[:300]
        release = "condor_release" if example.scheduler == "htcondor" else "scontrol release"
        yield Alert(
            rule="hold_burst",
            subject=f"{cluster}/{user}",
            cluster=cluster,
            user=user,
            evidence=f"{len(jobs):,} of {user}'s jobs were held in the last hour, {count:,} like this: {reason}",
            cost=f"They had run for {human(sum(job.core_hours or 0 for job in jobs))} core-hours, and now do not run.",
            fix=f"Mend the cause, and then release them with {release}.",
            path=list_path(user=user, cluster=cluster, status=example.status),
        )


def _bursts(moment: Moment, jobs: Iterable[Job]) -> Iterator[tuple[tuple[str, str], list[Job]]]:
    by_user: defaultdict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in sorted(jobs, key=lambda job: job.id):
        if job.user:
            by_user[job.cluster, job.user].append(job)
    return ((key, own) for key, own in by_user.items() if len(own) >= moment.settings.alert_burst_jobs)
