"""A Where as SQL, for both kinds of table."""

import re

import msgspec

from batchscope.schemas.documents import Between, Collection, Where
from batchscope.stores.sqlite.tables import IN_LIST, as_json


def condition(collection: Collection, name: str, value: str, where: Where) -> tuple[str, list[object]]:
    """The test that `where` makes of the field `name`, whose value is the SQL expression `value`."""
    wanted = where[name]
    if wanted is None:
        return f"{value} IS NULL", []
    if isinstance(wanted, Between):
        bounds = {f"{value} >= ?": wanted.start, f"{value} < ?": wanted.end}
        given = {test: bound for test, bound in bounds.items() if bound is not None}
        return " AND ".join([f"{value} IS NOT NULL", *given]), list(given.values())
    if collection.searchable_type(name) == "text":
        return f"({value} IS NOT NULL AND has_words({value}, ?))", [
            as_json(wanted if isinstance(wanted, list) else [wanted])
        ]
    return (f"{value} {IN_LIST}", [as_json(wanted)]) if isinstance(wanted, list) else (f"{value} = ?", [wanted])


def has_words(text: object, phrases: str) -> bool:
    """Whether the text has all the words of one of the phrases, which are a JSON list."""
    present = _words(text or "")
    return any(wanted and wanted <= present for wanted in map(_words, msgspec.json.decode(phrases)))


def _words(text: object) -> set[str]:
    return set(re.findall(r"\w+", str(text).lower()))
