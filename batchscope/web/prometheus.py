"""`/prometheus`: the clusters' current figures. The process's own are on its health port."""

import time

from fastapi import APIRouter, Response
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from batchscope.alerts.rules import RULES
from batchscope.query import gauges
from batchscope.web.context import CurrentSettings, CurrentViewer
from batchscope.web.pages.optional_store import StoreIfAny

router = APIRouter(include_in_schema=False)


class _Families(dict[str, GaugeMetricFamily]):
    def collect(self) -> list[GaugeMetricFamily]:
        return list(self.values())


@router.get("/prometheus")
def scrape(viewer: CurrentViewer, store: StoreIfAny, settings: CurrentSettings) -> Response:
    families = _Families()
    samples = gauges.current(store, viewer, time.time(), settings.prometheus_users, list(RULES)) if store else ()
    for name, labels, value in samples:
        family = families.setdefault(name, GaugeMetricFamily(f"batchscope_{name}", gauges.HELP[name]))
        family.add_sample(family.name, labels, value)
    return Response(generate_latest(families), media_type="text/plain; version=0.0.4; charset=utf-8")
