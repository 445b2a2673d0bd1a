"""Drops old rows. SQLite uses their pages again, so the file stops growing."""

from batchscope.schemas.documents import Expiry
from batchscope.stores.sqlite.documents import table_of
from batchscope.stores.sqlite.tables import IN_LIST, Tables, as_json


def expire(tables: Tables, expiry: Expiry) -> None:
    tables.change(
        "DELETE FROM store_minutes WHERE written_at < ? AND series IN (SELECT id FROM store_series WHERE family != ?)",
        [(expiry.written_before, expiry.kept_family)],
    )
    tables.change("DELETE FROM store_series WHERE NOT EXISTS (SELECT 1 FROM store_minutes WHERE series = id)", [()])
    for collection, kept in expiry.jobs:
        table = table_of(collection)
        tables.create(table.schema)
        source, given = table.matching({})
        statement, given = f"DELETE {source} AND written_at < ?", [*given, expiry.written_before]
        if kept:
            keeping, more = table.matching(kept)
            statement, given = f"{statement} AND id NOT IN (SELECT id {keeping})", given + more
        tables.change(statement, [given])


def minutes_in_use(tables: Tables, families: list[str]) -> list[int]:
    """Those for which one of the families has a row."""
    series = f"SELECT id FROM store_series WHERE family {IN_LIST}"
    found = tables.select(f"SELECT DISTINCT minute FROM store_minutes WHERE series IN ({series})", [as_json(families)])
    return [minute for (minute,) in found]
