import errno
import io
import json
import os
from pathlib import Path

import pytest

from batchscope.producers.condor.history import files
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.stream import Position
from tests.support.condor import only
from tests.support.history import ended, ids_in


def record(number):
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in ended(number).items())
    return f"{lines}*** Offset = 0 ClusterId = {number} ProcId = 0\n"


def look(path, saved):
    """As a new process would."""
    items = list(files.follow(path, Settings(), saved.get, once=True))
    saved.update((position.key, position.value) for position in only(Position, items))
    return items


def test_growth_a_half_written_record_and_two_rotations_give_each_record_once(tmp_path):
    path, saved = tmp_path / "history", {}
    path.write_text(record(1) + record(2)[:90])
    assert ids_in(look(path, saved)) == ["1.0"]
    path.write_text(record(1) + record(2) + record(3))
    os.utime(path.rename(tmp_path / "history.20240101T000000"), (1, 1))
    (tmp_path / "history.20240102T000000").write_text(record(4))
    (tmp_path / "history.20240102T000000.gz").write_text(record(9))
    assert ids_in(look(path, saved)) == ["2.0", "3.0", "4.0"]
    assert look(path, saved) == []
    path.write_text(record(5))
    assert ids_in(look(path, saved)) == ["5.0"]
    assert look(path, saved) == []


def test_a_file_that_is_written_anew_in_place_is_read_from_its_start(tmp_path):
    path, saved = tmp_path / "history", {}
    path.write_text(record(1))
    look(path, saved)
    path.write_text(record(2) + record(3))
    assert ids_in(look(path, saved)) == ["2.0", "3.0"]


@pytest.mark.parametrize("position", ["", "{", "[1]"])
def test_an_empty_or_damaged_checkpoint_starts_anyway(tmp_path, position):
    """github.com/dmwm/cms-htcondor-es/pull/194"""
    (path := tmp_path / "history").write_text(record(1))
    assert ids_in(list(files.follow(path, Settings(), lambda _: position, once=True))) == ["1.0"]


def test_a_missing_file_is_reported_once_and_read_when_it_comes(tmp_path):
    source = files.follow(path := tmp_path / "history", Settings(), {}.get, once=False)
    (letter,) = only(DeadLetter, [next(source) for _ in range(4)])
    assert letter.origin == str(path)
    path.write_text(record(1))
    assert ids_in([next(source)]) == ["1.0"]


def test_a_file_of_another_kind_is_refused(tmp_path):
    (path := tmp_path / "queue.long").write_text("ClusterId = 1\nProcId = 0\n\n" * 5000)
    assert "***" in str(*look(path, {}))


def test_a_restart_at_any_position_gives_exactly_the_records_after_it(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "ADS_PER_POSITION", 2)
    (path := tmp_path / "history").write_text("".join(map(record, range(1, 6))))
    items = look(path, {})
    splits = [
        (ids_in(items[:at]), ids_in(look(path, {item.key: item.value})))
        for at, item in enumerate(items)
        if isinstance(item, Position)
    ]
    every = ["1.0", "2.0", "3.0", "4.0", "5.0"]
    assert splits == [(every[:count], every[count:]) for count in (2, 4, 5)]


def test_a_lasting_read_error_repeats_no_record_and_skips_none(tmp_path, monkeypatch):
    path, saved = tmp_path / "history", {}
    # Enough to fill some batches, and less than a page.
    path.write_text("".join(map(record, range(1, 901))))
    bad_offset = path.stat().st_size * 9 // 10

    class WithBadSector(io.FileIO):
        def read(self, size):
            if self.tell() >= bad_offset:
                raise OSError(errno.EIO, "Input/output error")
            return super().read(min(size, bad_offset - self.tell()))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda file, mode: WithBadSector(file, mode))
        first, second = look(path, saved), look(path, saved)
    assert ids_in(second) == []
    assert ["Input/output error" in str(letter) for letter in only(DeadLetter, first + second)] == [True, True]
    assert ids_in(first + look(path, saved)) == [f"{number}.0" for number in range(1, 901)]
