"""Grafana's provisioning folder: the data sources, the dashboards and the file that points at them."""

import json
from pathlib import Path

import yaml

from batchscope.dashboards import boards, views
from batchscope.dashboards.panels import Json, Site, time_field
from batchscope.runtime.addresses import HttpAddress
from batchscope.schemas.errors import BatchscopeError

_VIEWS = (views.STATISTICS, views.ENDED_JOBS, views.WORKLOADS, views.KERNELS, views.ENDED_RUNS, views.JOB_HOURS)


def provision(
    folder: Path, mounted_at: Path, site: Site, graphite: HttpAddress | None, elasticsearch: HttpAddress | None
) -> list[Path]:
    """Write the dashboards that these servers can answer, and return the files. Grafana sees them at `mounted_at`."""
    sources = [_source(site, None, graphite)] if graphite else []
    sources += [_source(site, view, elasticsearch) for view in _VIEWS] if elasticsearch else []
    kinds = {source["type"] for source in sources}
    own = Path("dashboards", site.prefix)
    provider = {
        "name": site.prefix,
        "folder": site.prefix,
        "type": "file",
        "options": {"path": _literal(str(mounted_at / own))},
    }
    sources_file = folder / "datasources" / f"{site.prefix}.yaml"
    files = {
        sources_file: yaml.safe_dump({"apiVersion": 1, "datasources": sources}, sort_keys=False),
        folder / f"{own}.yaml": yaml.safe_dump({"apiVersion": 1, "providers": [provider]}, sort_keys=False),
    }
    stale = []
    for name, make in boards.ALL.items():
        board, path = make(site), folder / own / f"{name}.json"
        if all(panel["datasource"]["type"] in kinds for panel in board["panels"]):
            files[path] = json.dumps(board, indent=1) + "\n"
        else:
            stale.append(path)
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path == sources_file and any("secureJsonData" in source for source in sources):
                path.touch(0o640)
                path.chmod(0o640)
            path.write_text(text, encoding="utf-8")
        for path in stale:
            path.unlink(missing_ok=True)
    except OSError as error:
        cause = f"cannot write it ({error.strerror})"
        raise BatchscopeError(error.filename or folder, cause, "Name a folder that you may write to.") from error
    return list(files)


def _source(site: Site, view: views.View | None, address: HttpAddress) -> Json:
    settings = {"graphiteVersion": "1.1"}
    if view:
        settings = {"index": view.pattern(site.prefix), "timeField": time_field(view), "timeInterval": "1m"}
    source = {
        "name": f"{site.prefix} {view.name if view else 'graphite'}",
        **site.source(view),
        "access": "proxy",
        "url": _literal(address.url),
        "jsonData": settings,
    }
    if address.authorization:
        settings["httpHeaderName1"] = "Authorization"
        source["secureJsonData"] = {"httpHeaderValue1": address.authorization}
    return source


def _literal(text: str) -> str:
    """Grafana would read a lone $ as the start of an environment variable."""
    return text.replace("$", "$$")
