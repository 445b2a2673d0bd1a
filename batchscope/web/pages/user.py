"""One person's jobs: what waits and why, what runs, their week, and what to change first."""

import time
from datetime import tzinfo

from fastapi import Request
from fastapi.responses import HTMLResponse

from batchscope.query import access, periods, usage, usage_views
from batchscope.query.jobs import changes, ledger, reasons, report, runs
from batchscope.query.jobs import listing as jobs
from batchscope.query.jobs.advice import Advice
from batchscope.query.jobs.selection import Selection
from batchscope.query.viewer import Viewer
from batchscope.runtime.settings import Settings
from batchscope.schemas.documents import Between, Store
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.job import Job
from batchscope.web.context import CurrentSettings, CurrentViewer
from batchscope.web.pages import usage as usage_page
from batchscope.web.pages.optional_store import StoreIfAny
from batchscope.web.pages.render import page, pages, zone_of

router = pages()

SHOWN_JOBS = 15
_QUEUED = ("running", "pending", "idle", "held")


@router.get("/user")
def user_page(
    request: Request, viewer: CurrentViewer, store: StoreIfAny, settings: CurrentSettings, name: str = ""
) -> HTMLResponse:
    if not (name := name.strip() or viewer.user or ""):
        raise WrongUsage("name", "nobody is signed in", "Choose a user on the usage page, or add ?name=NAME.")
    shown = {"viewer": viewer, "name": name, "usage_views": usage_views, "why": reasons.why}
    if not store:
        return page(request, "user.html", **shown, counts={}, queued={}, week=None)
    wanted = {status: jobs.JobFilter(user=name, status=status, limit=SHOWN_JOBS) for status in _QUEUED}
    queued = {status: found for status, each in wanted.items() if (found := jobs.find(store, viewer, each).jobs)}
    counts = {status: (jobs.totals(store, viewer, wanted[status]) or {})["members"] for status in queued}
    return page(
        request, "user.html", **shown, counts=counts, queued=queued, week=_week(request, store, viewer, settings, name)
    )


def _week(request: Request, store: Store, viewer: Viewer, settings: Settings, name: str) -> dict[str, object] | None:
    zone: tzinfo = zone_of(request)
    now = time.time()
    start = periods.start_of("day", now, zone, -6)
    question = usage.UsageQuestion(period="day", start=str(start), timezone=str(zone), jobs=Selection(user=name))
    if not (rows := list(usage.usage(store, viewer, question, now, settings, usage.CORES_AND_GPUS).rows)):
        return None

    def advice_for(job: Job) -> list[Advice]:
        return report.report(store, viewer, job.job, job.cluster, job.run, runs.time_of(job)).advice

    own = {**access.jobs(viewer, name), "open_until": Between(start)}
    return {
        "start": start,
        "total": usage_views.total(rows),
        "chart": usage_page.by_period(request, rows, "day", {"user": name}),
        "changes": changes.best(ledger.of(store), own, advice_for=advice_for),
    }
