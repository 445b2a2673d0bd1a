"""The Python interface. What `__all__` names keeps working in later releases.

Both functions take any setting as a keyword, such as `data="folder"` or `elasticsearch="http://localhost:9200"`.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path

from batchscope import embedded
from batchscope.producers.files import paths as path_source
from batchscope.query import statistics
from batchscope.query.statistics import Result
from batchscope.runtime.settings import load as load_settings
from batchscope.schemas.errors import BatchscopeError
from batchscope.stores.opening import open_store

__all__ = ["BatchscopeError", "Result", "load", "query"]


def load(paths: str | Path | Iterable[str | Path], **settings: object) -> list[str]:
    """As `batchscope run PATH...`. Returns a line for each input that was refused; the rest is loaded."""
    chosen = load_settings(None, **settings)
    given = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    refused = embedded.run(chosen, lambda _: [path_source.read(given, chosen)], embedded.server_sinks(chosen))
    return [str(letter) for letter in refused]


def query(
    metric: str,
    *,
    where: Mapping[str, str | Sequence[str]] | None = None,
    by: str | Sequence[str] = (),
    period: int = 60,
    start: datetime | float | None = None,
    end: datetime | float | None = None,
    **settings: object,
) -> list[Result]:
    """As `batchscope query`. Times are Unix seconds or datetimes. Read a Result's fields by name."""
    first, last = (time.timestamp() if isinstance(time, datetime) else time for time in (start, end))
    keys = by.split(",") if isinstance(by, str) else by
    if settings.get("data") and not settings.get("elasticsearch"):
        settings["elasticsearch"] = ""
    with closing(open_store(load_settings(None, **settings))) as store:
        return list(statistics.query(store, metric, where=where, by=keys, period=period, start=first, end=last))
