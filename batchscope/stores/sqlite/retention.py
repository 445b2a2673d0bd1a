"""Drops old rows. SQLite uses their pages again, so the file stops growing."""

from batchscope.schemas.documents import Expiry
from batchscope.schemas.statistics import HOUR
from batchscope.stores.sqlite.documents import table_of
from batchscope.stores.sqlite.tables import IN_LIST, Tables, as_json


def expire(tables: Tables, expiry: Expiry) -> None:
    if expiry.minutes_before is not None:
        # Only minutes that have been merged are packed.
        old = "FROM store_packs WHERE written_at < ? AND (SELECT family FROM store_series WHERE id = series) != ?"
        for verb in ("INSERT OR REPLACE INTO store_dropped SELECT hour, series, written_at", "DELETE"):
            tables.change(f"{verb} {old}", [(expiry.minutes_before, expiry.kept_family)])
    if expiry.hours_before is not None:
        old = "FROM store_dropped WHERE written_at < ?"
        emptied = [as_json([id_ for (id_,) in tables.select(f"SELECT DISTINCT series {old}", [expiry.hours_before])])]
        for statement in (f"FROM store_hours WHERE (series, hour) IN (SELECT series, hour {old})", old):
            tables.change(f"DELETE {statement}", [[expiry.hours_before]])
        rows = (f"EXISTS (SELECT 1 FROM {table} WHERE series = id)" for table in ("store_minutes", "store_hours"))
        tables.change(f"DELETE FROM store_series WHERE id {IN_LIST} AND NOT ({' OR '.join(rows)})", [emptied])
    for collection, kept in expiry.jobs if expiry.jobs_before is not None else ():
        table = table_of(collection)
        tables.create(table.schema)
        source, given = table.matching({})
        statement, given = f"DELETE {source} AND written_at < ?", [*given, expiry.jobs_before]
        if kept:
            keeping, more = table.matching(kept)
            statement, given = f"{statement} AND id NOT IN (SELECT id {keeping})", given + more
        tables.change(statement, [given])


def minutes_since(tables: Tables) -> int:
    return int(next(tables.select(f"SELECT max(hour) + {HOUR} FROM store_dropped", ()), [0])[0] or 0)


def hours_in_use(tables: Tables, families: list[str]) -> list[int]:
    """Those in which one of the families has a minute."""
    own = f"WHERE series IN (SELECT id FROM store_series WHERE family {IN_LIST})"
    statement = f"SELECT minute / {HOUR} * {HOUR} FROM store_minutes {own} UNION SELECT hour FROM store_packs {own}"
    return [hour for (hour,) in tables.select(statement, [as_json(families)] * 2)]
