from batchscope.runtime.pump import pump
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.stream import Idle, Position
from tests.support.minutes import Sample, batch_of


def batch(job, second=60):
    return batch_of(Sample(("c", job, "0", "n1", "0"), second, "task.rss_bytes", 1))


class Recorder(list):
    def checkpoint(self, records, positions):
        self.append((list(records), dict(positions)))


def test_an_idle_source_lets_another_work_and_positions_travel_with_their_records():
    a, b, c = batch("a"), batch("b"), batch("c")
    checkpoints = Recorder()
    pump([iter([a, Position("k", "1"), Idle(0.01), b, Position("k", "2")]), iter([c])], checkpoints, 10)
    assert checkpoints == [([a], {"k": "1"}), ([c], {}), ([b], {"k": "2"})]


def test_the_given_clock_decides_what_is_in_the_future():
    ahead = batch("a", second=2**32)
    checkpoints = Recorder()
    pump([iter([ahead])], checkpoints, 10, lambda: 2**32)
    [([record], _)] = checkpoints
    assert record is ahead


def test_a_record_that_no_fold_could_take_becomes_a_dead_letter():
    good = batch("a")
    checkpoints = Recorder()
    pump([iter([batch("a", second=2**40), good])], checkpoints, 10)
    [([letter, record], _)] = checkpoints
    assert isinstance(letter, DeadLetter)
    assert "future" in letter.reason
    assert record is good
