"""Lines into rows and rows into samples, with what each series must remember from one request to the next.

Nothing here reads a clock, so the same requests on the same spool always give the same samples.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import msgspec
import numpy as np

from batchscope.producers.slurm import rows
from batchscope.producers.slurm.live.lines import COLUMNS, Line, SeriesId
from batchscope.producers.slurm.live.spool import Kept, Spool
from batchscope.runtime.settings import Settings
from batchscope.schemas.samples import Series

Row = dict[str, float]

# After these columns, a row that comes a line at a time has no more.
LAST_COLUMNS = {"Power", "CurrPower", *(columns[-1] for columns in COLUMNS.values())}
# Slurm does not say when a series ends. Its buffer holds fewer rows than this, so a longer silence is the end.
SILENT_ROWS = 300
SHORTEST_SILENCE, LONGEST_SILENCE = 3600, 86400
MAX_ENDED_AT_ONCE = 5000


class State(msgspec.Struct, omit_defaults=True):
    """Stored in the spool, so a change here is a change of its format."""

    context: rows.Context = {}
    # A row whose other columns are still to come.
    partial: Row = {}
    # The column that ended the last row of an energy plugin whose columns are the site's own.
    last_column: str = ""
    # The longest time between two rows of this run.
    interval: float = 0
    # Whether Lustre's totals had left zero.
    counting: bool = False


class Round:
    """The samples of some requests, and the changes to make to the spool once those samples are safe."""

    def __init__(self, spool: Spool, settings: Settings) -> None:
        self._spool = spool
        self._settings = settings
        self.samples: dict[str, list[Series]] = defaultdict(list)
        self.changes: dict[str, Kept | None] = {}

    def end_silent_series(self, now: float) -> None:
        for key in self._spool.due(now, MAX_ENDED_AT_ONCE):
            series, state = msgspec.json.decode(key, type=SeriesId), self._state(key)
            if state.partial:
                self._convert(series, state, [state.partial])
            self._end_run(series, state)
            self.changes[key] = None

    def add_request(self, lines: Iterable[Line], received: float) -> None:
        by_series = defaultdict(list)
        for line in lines:
            by_series[line.series].append(line)
        for series, own in by_series.items():
            key = msgspec.json.encode(series).decode()
            state = self._state(key)
            if whole := _whole_rows(state, own):
                self._convert(series, state, whole)
            silence = min(max(SILENT_ROWS * state.interval, SHORTEST_SILENCE), LONGEST_SILENCE)
            self.changes[key] = Kept(received + silence, msgspec.msgpack.encode(state))

    def _state(self, key: str) -> State:
        if key in self.changes:
            change = self.changes[key]
            stored = change.state if change else None
        else:
            stored = self._spool.state(key)
        return msgspec.msgpack.decode(stored, type=State) if stored else State()

    def _convert(self, series: SeriesId, state: State, whole: list[Row]) -> None:
        if state.context and not _follows(series, state, whole[0]):
            self._end_run(series, state)
        if series.kind == "Filesystem":
            state.counting = not _is_zero(whole[-1])
            if not state.context and not _is_zero(whole[0]):
                # A run's true first row is zeros, which the arithmetic drops. We joined later, and this row counts.
                whole = [{**dict.fromkeys(whole[0], 0.0), rows.TIME: whole[0][rows.TIME]}, *whole]
        seconds = [row[rows.TIME] for row in (state.context, *whole) if row]
        state.interval = max([state.interval, *(later - earlier for earlier, later in pairwise(seconds))])
        self._emit(series, state, whole)

    def _end_run(self, series: SeriesId, state: State) -> None:
        """Amounts that were waiting for a next sample get one of their own."""
        owed = {column: 0.0 for column, metric, _ in rows.TASK_AMOUNTS if state.context.get(metric)}
        if owed:
            self._emit(series, state, [{**owed, rows.TIME: state.context[rows.TIME] + 1}])
        state.context, state.interval = {}, 0

    def _emit(self, series: SeriesId, state: State, whole: list[Row]) -> None:
        columns = COLUMNS.get(series.kind) or sorted({column for row in whole for column in row})
        table = {column: np.array([row.get(column, math.nan) for row in whole]) for column in (rows.TIME, *columns)}
        family, samples, state.context = rows.convert(
            series.kind,
            rows.Reporter(self._settings.cluster, series.job, series.step, series.host, series.task),
            table,
            gpu_accounting=self._settings.slurm_gpu_accounting,
            context=state.context,
        )
        if samples:
            self.samples[family].append(samples)


def _whole_rows(state: State, lines: Iterable[Line]) -> list[Row]:
    whole = []
    for _, second, fields, is_whole_row in lines:
        column = next(iter(fields))
        if state.partial and (state.partial[rows.TIME] != second or column in state.partial):
            state.last_column = next(reversed(state.partial)) if column.endswith("Power") else ""
            whole.append(state.partial)
            state.partial = {}
        state.partial[rows.TIME] = second
        state.partial.update(fields)
        if is_whole_row or column in LAST_COLUMNS or column == state.last_column:
            whole.append(state.partial)
            state.partial = {}
    return whole


def _follows(series: SeriesId, state: State, row: Row) -> bool:
    """False after a requeue, a lost request or a repeated one: the last row seen is then not the one before this."""
    gap = row[rows.TIME] - state.context[rows.TIME]
    is_late = state.interval and gap > 1.5 * state.interval + 2  # a busy node samples a second or two late
    return not (gap < 0 or is_late or (series.kind == "Filesystem" and state.counting and _is_zero(row)))


def _is_zero(lustre: Row) -> bool:
    return not any(lustre.get(column, 0) > 0 for column in COLUMNS["Filesystem"])
