import time

import pytest

from batchscope.fifemon import backlog
from batchscope.fifemon.backlog import Backlog
from batchscope.schemas.errors import Unavailable
from batchscope.schemas.pool_points import PoolPoints


class Server:
    """A real one cannot be down for the days that fill a backlog."""

    def __init__(self):
        self.up, self.polls = False, []

    def write(self, records):
        if not self.up:
            raise Unavailable("the server", "it is down", "Start it.")
        self.polls += [record.polled_at for record in records]
        return []

    def close(self):
        pass


def poll(at):
    return [PoolPoints("c", "pool", at, {"a": 1})]


def test_kept_polls_go_first_and_in_order(monkeypatch):
    server = Server()
    sink = Backlog(server, PoolPoints)
    assert sink.write(poll(1)) + sink.write(poll(2)) == []
    server.up, later = True, time.monotonic() + backlog.SHORTEST_PAUSE_SECONDS + 600
    monkeypatch.setattr(time, "monotonic", lambda: later)
    sink.write(poll(3))
    assert server.polls == [1, 2, 3]


def test_a_full_backlog_drops_the_oldest_and_says_so():
    server = Server()
    sink = Backlog(server, PoolPoints, max_bytes=500)
    letters = [letter for at in range(20) for letter in sink.write(poll(at))]
    assert "oldest points were dropped" in letters[0].reason
    server.up = True
    sink.close()
    assert 0 < server.polls[0] < 19
    assert server.polls == list(range(server.polls[0], 20))


def test_closing_in_an_outage_fails():
    sink = Backlog(Server(), PoolPoints)
    sink.write(poll(1))
    with pytest.raises(Unavailable, match="points kept are lost"):
        sink.close()
