from contextlib import closing

from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.collections.ledger import LEDGER
from batchscope.schemas.documents import Document
from batchscope.stores.opening import open_store
from batchscope.stores.sqlite.store import SqliteStore


def test_sums_that_several_connections_share_count_each_run_once(tmp_path):
    users = [None, *"abcdefghi"]
    runs = [{"user": user, "account": "lab", "held_from": 0, "held_until": 30, "core_hours": 3.0} for user in users]
    with closing(database.connect(tmp_path / database.STORE_FILE)) as connection, connection:
        SqliteStore(connection).put(LEDGER, [Document(str(number), 1, run) for number, run in enumerate(runs)])
    with closing(open_store(Settings(data=tmp_path))) as store:
        assert list(store.sums(LEDGER, {}, ["account"], [0, 15, 60])) == [
            (0, ("lab",), {"core_hours": 15}),
            (15, ("lab",), {"core_hours": 15}),
        ]
        assert {each.keys[0]: each.amounts for each in store.sums(LEDGER, {}, ["user"], [0, 60])} == {
            user: {"core_hours": 3} for user in users
        }
