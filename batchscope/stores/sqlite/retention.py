"""Drops old rows. SQLite uses their pages again, so the file stops growing."""

from batchscope.schemas.documents import Expiry
from batchscope.stores.sqlite.tables import IN_LIST, Tables, as_json


def expire(tables: Tables, expiry: Expiry) -> None:
    tables.change(
        "DELETE FROM store_minutes WHERE written_at < ? AND series IN (SELECT id FROM store_series WHERE family != ?)",
        [(expiry.written_before, expiry.kept_family)],
    )
    tables.change("DELETE FROM store_series WHERE NOT EXISTS (SELECT 1 FROM store_minutes WHERE series = id)", [()])
    tables.change(
        "DELETE FROM store_documents WHERE collection = ? AND written_at < ?"
        f" AND NOT coalesce(json_extract(searchable, '$.status'), '') {IN_LIST}",
        [(collection.name, expiry.written_before, as_json(current)) for collection, current in expiry.jobs],
    )


def minutes_in_use(tables: Tables, families: list[str]) -> list[int]:
    """Those for which one of the families has a row."""
    series = f"SELECT id FROM store_series WHERE family {IN_LIST}"
    found = tables.select(f"SELECT DISTINCT minute FROM store_minutes WHERE series IN ({series})", [as_json(families)])
    return [minute for (minute,) in found]
