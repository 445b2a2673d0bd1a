"""Last week's use and waste, for each user and each account that has a leader."""

from collections.abc import Iterator

from batchscope.alerts.moment import Moment, list_path
from batchscope.query import periods, usage, usage_views
from batchscope.query.jobs.changes import best
from batchscope.query.units import human
from batchscope.schemas.alerts import Alert
from batchscope.schemas.documents import Between, Where
from batchscope.schemas.job import HOUR

# It is raised on Monday, from this hour to the day's end.
FROM_HOUR = 8


def weekly_digest(moment: Moment) -> Iterator[Alert]:
    zone = periods.zone_of(moment.settings.timezone or "UTC")
    start, end = (periods.start_of("week", moment.time, zone, shift) for shift in (-1, 0))
    if end + FROM_HOUR * HOUR <= moment.time < periods.start_of("day", end, zone, 1):
        week = periods.iso(start, zone)[:10]
        yield from moment.kept(("digest", start), lambda: list(_digests(moment, start, end, week)))


def _digests(moment: Moment, start: int, end: int, week: str) -> Iterator[Alert]:
    settings = moment.settings
    wanted: dict[str, Where] = {"user": {}, "account": {"account": sorted(settings.serve_leaders)}}
    skipped = {"user": settings.alert_skip_users, "account": settings.alert_skip_accounts}
    for key, where in wanted.items():
        for _, (name,), amounts in list(usage.totals(moment.ledger, where, [key], [start, end], now=0)):
            row = usage.row(week, [], [], amounts, None)
            if name is None or name in skipped[key]:
                continue
            if (row["core_hours"] or 0) + (row["gpu_hours"] or 0) < settings.alert_digest_hours:
                continue
            units = [("core", "core"), *([("gpu", "GPU")] if row["gpu_hours"] else [])]
            held = " and ".join(f"{usage_views.hours(row[f'{unit}_hours'])} {word}-hours" for unit, word in units)
            wasted = [
                f"Wasted {word}-hours: {said}." for unit, word in units if (said := usage_views.wasted(row, unit))
            ]
            changes = _changes(moment, {key: name, "open_until": Between(start, end)})
            yield Alert(
                time=end + FROM_HOUR * HOUR,
                rule="weekly_digest",
                subject=f"{key} {name} {week}",
                user=name if key == "user" else None,
                account=name if key == "account" else None,
                evidence=f"In the week from {week}, {name} held {held}. "
                f"{row['jobs']:,} jobs ended, and {row['failed_jobs']:,} failed.",
                cost=" ".join(wasted) or None,
                fix="\n".join(changes) or "No request stands out as one to change.",
                path=list_path(**{key: name}, sort="waste", since="7d"),
            )


def _changes(moment: Moment, where: Where) -> list[str]:
    return [
        f"{worst.title[:80] or 'An unnamed job'}: {human(wasted)} core-hours wasted in {jobs} of its jobs. In "
        f"{worst.label}: {advice.headline}. `batchscope job {worst.label}` says what to request."
        for worst, advice, jobs, wasted in best(moment.ledger, where, moment.is_watched)
    ]
