"""Whether the index templates are those of this release."""

from collections.abc import Iterator
from contextlib import closing

from batchscope.consumers.store import COLLECTIONS
from batchscope.runtime.settings import Settings
from batchscope.schemas.collections.tiers import TIERS
from batchscope.schemas.findings import Finding, Severity
from batchscope.stores.elasticsearch import hours, indices, minutes
from batchscope.stores.elasticsearch.client import Client


def examine(settings: Settings) -> Iterator[Finding]:
    with closing(Client(settings)) as client:
        reply = client.request("GET", f"/_index_template/{settings.prefix}-*", allow=(403, 404))
        if reply.status == 403:
            fix = "That needs the privilege manage_index_templates."
            yield Finding(Severity.NOTE, client.url, "the templates were not checked", fix)
            return
        if reply.status == 404 and not isinstance(reply.body, dict):
            raise client.failure(reply)
    installed = {
        found["name"]: found["index_template"].get("template", {}).get("mappings", {}).get("properties", {})
        for found in reply.body.get("index_templates", ())
    }
    fields = {each.name: indices.properties(each) for each in (*COLLECTIONS, TIERS)}
    fields |= {"statistics": minutes.properties(), "hours": hours.properties()}
    wanted = {f"{settings.prefix}-{name}-v1": mapping for name, mapping in fields.items()}
    # A writer that may install templates does so before its first write.
    severity = Severity.NOTE if settings.elasticsearch_templates else Severity.ERROR
    fix = "Run `batchscope setup` with elasticsearch_templates true, as a user that may install them."
    if missing := [name for name in wanted if name not in installed]:
        names = f"{settings.prefix}-*" if len(missing) == len(wanted) else ", ".join(missing)
        yield Finding(severity, client.url, f"these templates do not exist: {names}", fix)
    for name in sorted(wanted.keys() & installed.keys()):
        if differing := [field for field, kind in wanted[name].items() if _differs(installed[name].get(field), kind)]:
            cause = f"it lacks these fields, or gives them another type: {', '.join(differing)}"
            yield Finding(severity, f"template {name}", cause, fix)


def _differs(found: indices.Json | None, wanted: indices.Json) -> bool:
    return found is None or bool(found.get("type", "object") != wanted.get("type", "object"))
