"""Which ads of one cluster and section the store holds, kept in a temporary file so that memory stays flat."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

DELETE_BATCH = 5000
SAMPLE_SIZE = 20


class Inventory:
    def __init__(self, stored: Iterable[tuple[str, str, str]]) -> None:
        """`stored` is the id, daemon and digest of each document."""
        self.poll: str | None = None
        # The indexes of the poll's chunks that have been written, by daemon.
        self.chunks: dict[str, set[int]] = defaultdict(set)
        self._round = 0
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE ads (id TEXT PRIMARY KEY, daemon, digest, round) WITHOUT ROWID")
        self.note(stored)

    def begin(self, poll: str) -> None:
        self.poll = poll
        self.chunks.clear()
        self._round += 1

    def digests(self, ids: Sequence[str]) -> dict[str, str]:
        query = "SELECT id, digest FROM ads WHERE id IN (SELECT value FROM json_each(?))"
        return dict(self._database.execute(query, (json.dumps(ids),)))

    def sample(self) -> list[str]:
        """A few of the ids whose write succeeded."""
        query = f"SELECT id FROM ads WHERE digest != '' ORDER BY random() LIMIT {SAMPLE_SIZE}"
        return [row[0] for row in self._database.execute(query)]

    def note(self, present: Iterable[tuple[str, str, str]]) -> None:
        with self._database:
            self._database.executemany(f"INSERT OR REPLACE INTO ads VALUES (?, ?, ?, {self._round})", present)

    def absent(self, spared_daemons: Sequence[str]) -> Iterator[list[str]]:
        """Batches of the ids that this poll has not shown. Each is forgotten once the caller asks for the next."""
        query = (
            "SELECT id FROM ads WHERE id > ? AND round != ? AND daemon NOT IN (SELECT value FROM json_each(?))"
            f" ORDER BY id LIMIT {DELETE_BATCH}"
        )
        last = ""
        while rows := self._database.execute(query, (last, self._round, json.dumps(spared_daemons))).fetchall():
            yield [row[0] for row in rows]
            with self._database:
                self._database.executemany("DELETE FROM ads WHERE id = ?", rows)
            (last,) = rows[-1]

    def close(self) -> None:
        self._database.close()
