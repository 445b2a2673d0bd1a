"""The rows of a table, in each layout. A reader stops before a line for which `ends` is true."""

import re
from collections.abc import Callable, Iterator
from operator import itemgetter

from batchscope.producers.files.opening import MAX_LINE_CHARACTERS
from batchscope.producers.slurm.jobs.headers import IDS, Header, column, header_of
from batchscope.producers.slurm.jobs.lines import Lines
from batchscope.producers.slurm.jobs.readings import FREE_TEXT, only_reading
from batchscope.producers.slurm.jobs.steps import AROUND

Row = dict[str, str]
# A row or what is wrong with it, after the number of its first line.
Rows = Iterator[tuple[int, Row | ValueError]]
Ends = Callable[[str], bool]

# Under this key a row has the header's names of its cells that sacct cut short, with commas.
CUT = "+"
_MISMATCH = "its columns do not match the header"
# Slurm takes no name of more than 1,024 bytes, and little other text of more.
_MAX_BROKEN_ROW_CHARACTERS = 20_000
_ERROR = re.compile(r"s(acct|queue|info): (error|fatal)")
_STATES = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PENDING"),
    *("PREEMPTED", "REQUEUED", "RESIZING", "REVOKED", "RUNNING", "SUSPENDED", "TIMEOUT"),
)

_MARKS = re.compile(r"[|;\t#!~^@]+|[^\w\x00-\x7f]")
# An id, a state, and a time, a duration or an exit code.
_CELLS_OF_A_JOB = (
    re.compile(r"\d+([_+.]\S+)?"),
    re.compile(rf"({'|'.join(_STATES)}|R|PD)( by \d+|\+)?"),
    re.compile(r"[\dT-]+:[\d:.]+|\d{10}"),
)


def looks_like_row(line: str) -> bool:
    """Whether it may be a job's line from a table without a header."""
    cells = _MARKS.split(line[:_MAX_BROKEN_ROW_CHARACTERS].strip())
    if len(cells) == 1:
        cells = cells[0].split()
        # Any log has such words, but few start with an id.
        if not (cells and _CELLS_OF_A_JOB[0].fullmatch(cells[0])):
            return False
    return all(any(map(shape.fullmatch, cells)) for shape in _CELLS_OF_A_JOB)


def secret_rows(header: Header, lines: Lines, ends: Ends) -> Rows:
    """Rows are found by counting cells, so a line break in a cell ends nothing. Raises ValueError."""
    columns, delimiter, width = header.columns, header.separator, len(header.names)
    wanted, name = itemgetter(*columns.values()), columns.get("jobname")
    starts_with_text = column(header.names[0]) in FREE_TEXT
    for line in lines:
        if not line[0].isdigit():
            if not starts_with_text and line.isspace():
                continue
            # A row's line may look like any header, except one with this delimiter.
            if header_of(line, delimiter) if starts_with_text or delimiter in line else ends(line):
                lines.put_back(line)
                return
        number, parts, count, size = lines.place_of(line), [line], line.count(delimiter), len(line)
        while count < width and size <= MAX_LINE_CHARACTERS and (more := next(lines, "")):
            parts.append(more)
            count, size = count + more.count(delimiter), size + len(more)
        cells = "".join(parts).split(delimiter)
        if count != width or cells[-1].strip():
            raise ValueError(f"line {number}: it is cut short, or {_MISMATCH}")
        row = dict(zip(columns, map(str.strip, wanted(cells)), strict=True))
        if name is not None:
            row["jobname"] = cells[name]
        yield number, row


def separated_rows(header: Header, lines: Lines, ends: Ends) -> Rows:
    columns, names = header.columns, [column(name) for name in header.names]
    # A job's reason is Slurm's word, and a node's is whatever an operator wrote.
    if "reason" in columns and not columns.keys() & IDS:
        names[columns["reason"]] = "comment"
    wanted = itemgetter(*columns.values())
    for number, cells in _joined_lines(names, header.separator, lines, ends):
        try:
            if len(cells) < len(names):
                raise ValueError(_MISMATCH)
            fitted = cells if len(cells) == len(names) else only_reading(cells, names, header.separator)
        except ValueError as error:
            yield number, error
        else:
            yield number, dict(zip(columns, map(str.strip, wanted(fitted)), strict=True))


def _joined_lines(names: list[str], separator: str, lines: Lines, ends: Ends) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells. A line that is too short for a row continues the free text at the end of the one before."""
    width, number, size = len(names), 0, 0
    cells: list[str] = []
    for line in lines:
        if not line[0].isdigit() and ends(line):
            lines.put_back(line)
            break
        more = line.split(separator)
        if cells and len(more) < width and names[min(len(cells), width) - 1] in FREE_TEXT:
            # After a whole row, a line with bars may as well be a row that is cut short, and so may the last line.
            fits = len(cells) < width or (len(more) == 1 and line[-1] == "\n")
            if fits and (size := size + len(line)) < _MAX_BROKEN_ROW_CHARACTERS and not _ERROR.match(line):
                cells[-1:] = [cells[-1] + more[0], *more[1:]]
                continue
        if line.isspace():
            continue
        if cells:
            yield number, cells
        number, cells, size = lines.place_of(line), more, 0
    if cells:
        yield number, cells


def aligned_rows(header: Header, lines: Lines, ends: Ends) -> Rows:
    """sacct's default layout, where a line of dashes gives the widths. Raises ValueError."""
    dashes = next(lines, "")
    spans = [match.span() for match in re.finditer("-+", dashes)]
    if dashes.replace("-", "").strip() or len(spans) != len(header.names):
        lines.put_back(dashes)
        raise ValueError("only spaces part its columns: give sacct -P, or put | between those of squeue or sinfo")
    columns = header.columns
    for line in lines:
        if not line[0].isdigit() and ends(line):
            lines.put_back(line)
            return
        if not line.isspace():
            try:
                yield lines.place_of(line), _aligned_row(line, header.names, columns, spans)
            except ValueError as error:
                yield lines.place_of(line), error


def _aligned_row(line: str, names: list[str], columns: dict[str, int], spans: list[tuple[int, int]]) -> Row:
    # Slurm's widths count bytes.
    content, shift, cells = line.rstrip().encode(), 0, []
    for start, end in spans:
        # A number or a duration is never cut: it pushes the rest of its row to the right.
        stop = content.find(b" ", end + shift) % (len(content) + 1)
        cells.append(content[start + shift : stop].decode(errors="replace").strip())
        shift = max(shift, stop - end)
    if content[spans[-1][1] + shift :]:
        raise ValueError(_MISMATCH)
    row, cut = {name: cells[index] for name, index in columns.items()}, []
    for name, index in columns.items():
        start, end = spans[index]
        # A name is still of use when it is cut, and the + shows it.
        if name != "jobname" and row[name].endswith("+") and len(row[name].encode()) >= end - start:
            row[name] = _certain_part(name, row[name], row.get("jobname", ""))
            if name not in ("state", *IDS) or not row[name]:
                cut.append(names[index])
    if cut and not (row.get("state") and (row.get("jobidraw") or row.get("jobid"))):
        raise ValueError(f"sacct cut its {' and '.join(cut)} short with a +: add -P to sacct")
    return row | {CUT: ",".join(cut)}


def _certain_part(name: str, cell: str, job_name: str) -> str:
    if name == "state":
        states = [state for state in _STATES if state.startswith(cell[:-1].partition(" ")[0])]
        return states[0] if len(states) == 1 else ""
    if name in IDS:
        # As in 12345678.ba+, where only the step's name is cut.
        job, dot, step = cell.partition(".")
        # If none of it is left, as in 12345678_1.+, JobName has it.
        steps = (whole for whole in AROUND if (whole.startswith(step[:-1]) if step[:-1] else whole == job_name))
        return f"{job}.{next(steps, step)}" if dot else ""
    return cell.rpartition(",")[0] if "tres" in name else ""
