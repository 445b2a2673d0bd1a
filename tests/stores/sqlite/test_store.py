from contextlib import closing

from batchscope.query.statistics import query
from batchscope.runtime.database import connect
from batchscope.stores.sqlite.store import SqliteStore
from tests.support.stores import T0, batch


def sums(store):
    return [result.sum for result in query(store, "task.rss_bytes")]


def test_a_reader_sees_only_what_the_caller_commits(tmp_path):
    path = tmp_path / "store"
    with closing(connect(path)) as writing, closing(connect(path, read_only=True)) as reading:
        reader = SqliteStore(reading)
        assert sums(reader) == []
        writer = SqliteStore(writing)
        writer.put_statistics([batch(["cluster"], [(["c"], T0, 9, {"task.rss_bytes": [1]})])])
        assert (sums(writer), sums(reader)) == ([1], [])
        writing.rollback()
        writer.put_statistics([batch(["cluster"], [(["c"], T0, 1, {"task.rss_bytes": [2]})])])
        writer.close()
        writing.commit()
        assert sums(reader) == [2]
