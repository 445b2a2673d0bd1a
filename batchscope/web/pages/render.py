"""Templates, and the filters that they share. Everything that is put into one is escaped."""

import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from batchscope.query import units

NOTHING = "\N{EN DASH}"


def page(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """`link` keeps the prefix that a proxy serves the pages under, and `here` changes this view's own URL."""

    def link(path: str, **parameters: object) -> str:
        given = {name: value for name, value in parameters.items() if value not in (None, "")}
        root: str = request.scope.get("root_path", "")
        return root + path + (f"?{urlencode(given, doseq=True)}" if given else "")

    def here(**changes: object) -> str:
        kept = {name: request.query_params.getlist(name) for name in request.query_params}
        return link("", **{**kept, **changes}).removeprefix(link("")) or "?"

    return HTMLResponse(_TEMPLATES.get_template(template).render(link=link, here=here, **values), status)


def _human(value: float | None, unit: str = "") -> str:
    return NOTHING if value is None else units.human(value, unit)


def _percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.0%}"


def _when(seconds: float | None) -> str:
    return NOTHING if seconds is None else time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def _age(seconds: float) -> str:
    age = max(time.time() - seconds, 0)
    for size, name in ((365 * 86400, "years"), (86400, "days"), (3600, "hours"), (60, "minutes")):
        if age >= 2 * size:
            return f"{age // size:.0f} {name}"
    return f"{age:.0f} s"


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"human": _human, "percent": _percent, "when": _when, "age": _age}
