"""The rule on arrays that still wait."""

from collections import Counter
from collections.abc import Iterator

from batchscope.alerts.moment import Moment, report_path
from batchscope.query.jobs import ledger, sizing
from batchscope.query.jobs.sizing import members, views
from batchscope.query.units import human
from batchscope.query.viewer import ADMIN
from batchscope.schemas.alerts import Alert
from batchscope.schemas.documents import Between
from batchscope.schemas.errors import WrongUsage

# An array is sized anew this often, and only while its members keep ending.
RESIZE_SECONDS, ACTIVE_SECONDS = 900, 6 * 3600


def oversized_array(moment: Moment) -> Iterator[Alert]:
    yield from moment.kept(("arrays", moment.time // RESIZE_SECONDS), lambda: list(_oversized(moment)))


def _oversized(moment: Moment) -> Iterator[Alert]:
    lately = {"held_until": Between(moment.time - ACTIVE_SECONDS)}
    active = {job.array_job for job in ledger.records(moment.ledger, lately, ["array_job", "ended_at"]) if job.ended_at}
    waits = {
        "array_job": sorted(filter(None, active)),
        "status": ["pending", "idle"],
        "open_until": Between(moment.time),
    }
    waiting = Counter[tuple[str, str]]()
    for job in ledger.records(moment.ledger, waits, ["array_job", "elements"]):  # type: ignore[arg-type]
        waiting[job.cluster, job.array_job or ""] += job.elements or 1
    for (cluster, name), count in waiting.items():
        if count >= moment.settings.alert_waiting_members:
            try:
                wholes = members.wholes(moment.store, ADMIN, name, cluster)
            # It has too many members to size.
            except WrongUsage:
                continue
            for whole in wholes:
                if whole.id == name and moment.is_watched(whole.members[0]):
                    yield from _alerts(moment, whole)


def _alerts(moment: Moment, whole: members.Whole) -> Iterator[Alert]:
    sized, first = sizing.of(whole), whole.members[0]
    for kind in sized.kinds:
        if not (kind.advised and kind.command and kind.waiting >= moment.settings.alert_waiting_members):
            continue
        now, advised = kind.requested, kind.advised
        memory = (advised.memory_bytes or 0) / (now.memory_bytes or 1) or 1
        is_too_little = memory > 1 or (advised.time_limit_seconds or 0) > (now.time_limit_seconds or 0)
        if not (is_too_little or memory <= 0.5 or advised.cpus):
            continue
        used = []
        if kind.peak_memory_bytes and now.memory_bytes:
            used.append(f"{human(kind.peak_memory_bytes.most, 'bytes')} of {human(now.memory_bytes, 'bytes')}")
        if kind.busy_cores and now.cpus:
            used.append(f"{kind.busy_cores.most:.1f} of {now.cpus:g} cores")
        said = " ".join(kind.notes) if is_too_little else f"Those that completed used at most {' and '.join(used)}."
        saving = (views.saving(kind) or "").replace("That saves", "A smaller request saves")
        yield Alert(
            rule="oversized_array",
            subject=f"{first.id} {kind.name or ''}".strip(),
            cluster=first.cluster,
            job=whole.id,
            user=first.user,
            account=first.account,
            evidence=f"{views.title(sized)} asks for too {'little' if is_too_little else 'much'}. {said}".strip(),
            cost=f"Its {kind.waiting:,} waiting members may be killed too." if is_too_little else saving or None,
            fix=f"`batchscope size {whole.id}` gives the current line. It was:\n{kind.command}",
            path=report_path(first, whole.id),
        )
