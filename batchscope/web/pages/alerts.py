"""What is raised now, and what was."""

import time

from fastapi import Request
from fastapi.responses import HTMLResponse

from batchscope.query import alerts
from batchscope.web.context import CurrentViewer
from batchscope.web.pages.optional_store import StoreIfAny
from batchscope.web.pages.render import page, pages

router = pages()

MOST_ALERTS, PAST_SECONDS = 200, 7 * 86400


@router.get("/alerts")
def alerts_page(request: Request, viewer: CurrentViewer, store: StoreIfAny) -> HTMLResponse:
    now = time.time()
    return page(
        request,
        "alerts.html",
        service=alerts.service(store, now) if store else alerts.ServiceState(False, None, []),
        raised=list(alerts.raised(store, viewer, MOST_ALERTS)) if store else [],
        ended=list(alerts.ended(store, viewer, now - PAST_SECONDS, MOST_ALERTS)) if store else [],
        most=MOST_ALERTS,
    )
