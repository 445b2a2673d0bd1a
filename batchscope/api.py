"""The Python interface. What `__all__` names keeps working in later releases.

Each function takes any setting as a keyword, such as `data="folder"`, `elasticsearch="http://localhost:9200"` or, for
those that only read, `server="unix:///run/batchscope/socket"`. Times are Unix seconds or datetimes.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from batchscope import embedded
from batchscope.producers.files import paths as path_source
from batchscope.query import asking, times
from batchscope.query.jobs.listing import JobFilter
from batchscope.query.jobs.selection import Selection
from batchscope.query.jobs.sizing import views as sizing_views
from batchscope.query.periods import Period
from batchscope.query.statistics import Result, parse_by
from batchscope.query.usage import UsageQuestion
from batchscope.runtime.settings import load as load_settings
from batchscope.schemas.errors import BatchscopeError, WrongUsage

__all__ = ["BatchscopeError", "Result", "job", "jobs", "load", "query", "size", "usage"]

Row = dict[str, Any]
Time = datetime | float | str | None
_Question = TypeVar("_Question")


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
    """As `batchscope query`. Read a Result's fields by name."""
    filters = {name: [values] if isinstance(values, str) else list(values) for name, values in (where or {}).items()}
    keys = by.split(",") if isinstance(by, str) else list(by)
    question = asking.StatisticsQuestion(metric, filters, keys, period, _seconds("start", start), _seconds("end", end))
    with _answers(settings) as answers:
        return list(answers.statistics(question))


def jobs(
    text: str | None = None,
    *,
    since: Time = None,
    until: Time = None,
    sort: Literal["recent", "waste"] = "recent",
    limit: int | None = None,
    **filters_and_settings: object,
) -> list[Row]:
    """As `batchscope jobs --all --whole`, with its filters as keywords. Each row has every field of the record."""
    times_ = {"since": _seconds("since", since), "until": _seconds("until", until)}
    wanted = _checked({**_filters(filters_and_settings), **times_, "text": text, "sort": sort}, JobFilter)
    with _answers(filters_and_settings) as answers:
        return [msgspec.structs.asdict(each) for each in answers.jobs(wanted, limit)]


def job(
    id: str | int, *, cluster: str | None = None, run: int | None = None, submitted: Time = None, **settings: object
) -> Row:
    """As `batchscope job ID --format json`."""
    with _answers(settings) as answers:
        report: Row = msgspec.to_builtins(answers.report(str(id), cluster, run, _seconds("submitted", submitted)))
    return report


def usage(
    *,
    by: str | Sequence[str] = (),
    period: Period | None = None,
    start: Time = None,
    end: Time = None,
    timezone: str | None = None,
    **filters_and_settings: object,
) -> list[Row]:
    """As `batchscope usage --format jsonl`, with its filters as keywords."""
    asked = {"by": parse_by([by] if isinstance(by, str) else by), "period": period, "timezone": timezone}
    asked |= {"start": _text(start), "end": _text(end)}
    question = _checked({**asked, "jobs": _filters(filters_and_settings)}, UsageQuestion)
    with _answers(filters_and_settings) as answers:
        return list(answers.usage(question).rows)


def size(id: str | int, *, cluster: str | None = None, **settings: object) -> list[Row]:
    """As `batchscope size ID --format jsonl`: a row for each kind of member."""
    with _answers(settings) as answers:
        return list(sizing_views.rows(answers.size(str(id), cluster)))


def _answers(settings: dict[str, object]) -> closing[asking.Answers]:
    """A store that is named here outranks one in the environment or the settings file, and the site's server."""
    outranked = {"server": ""} if settings.get("data") or settings.get("elasticsearch") else {}
    if settings.get("data") and not settings.get("elasticsearch"):
        settings = settings | {"elasticsearch": ""}
    return asking.answers(load_settings(None, **(outranked | settings)))


def _filters(keywords: dict[str, object]) -> dict[str, str]:
    """Takes them out of the keywords, which leaves the settings."""
    given = {name: keywords.pop(name, None) for name in Selection.__struct_fields__}
    return {name: str(value) for name, value in given.items() if value is not None}


def _checked(fields: Mapping[str, object], kind: type[_Question]) -> _Question:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise WrongUsage("arguments", str(error), "Correct it; docs/python.md describes them.") from None


def _seconds(place: str, time: Time) -> float | None:
    if isinstance(time, str):
        return times.parse_time(place, time)
    return time.timestamp() if isinstance(time, datetime) else time


def _text(time: Time) -> str | None:
    """A datetime without a zone is left so, to be read in the question's."""
    if isinstance(time, int | float):
        return times.iso(time)
    return time.isoformat() if isinstance(time, date) else time
