"""scontrol's `Key=value` records, as rows."""

import re
from collections.abc import Iterator

from batchscope.producers.files.opening import MAX_LINE_CHARACTERS
from batchscope.producers.slurm.jobs.headers import column
from batchscope.producers.slurm.jobs.lines import Lines
from batchscope.producers.slurm.jobs.tables import Ends, Row, Rows

_START = re.compile(r"JobId=\w+ (?:\w+=\S+ ){0,9}JobName=|NodeName=\S+ .*CoresPerSocket=\d+\s")
_KEY = re.compile(r"(?:^|\s)([A-Z][\w:/]*)=")
_OWNER = re.compile(r"\sUserId=\S+\s")
_USERS_TEXT = re.compile(r"\s(?:Features|Command|Comment|WorkDir)=")


def starts(line: str) -> bool:
    return bool(_START.match(line))


def rows(key: str, lines: Lines, ends: Ends) -> Rows:
    """The records that start with this key. Raises ValueError."""
    for number, record in _records(key, lines, ends):
        try:
            yield number, _job(record) if key == "JobId=" else _values(record)
        except ValueError as error:
            yield number, error


def _records(key: str, lines: Lines, ends: Ends) -> Iterator[tuple[int, str]]:
    record: list[str] = []
    number, size = lines.number + 1, 0
    for line in lines:
        if not line.startswith(key):
            if ends(line):
                lines.put_back(line)
                break
        elif record:
            yield number, "".join(record)
            number, record, size = lines.place_of(line), [], 0
        record.append(line)
        if (size := size + len(line)) > MAX_LINE_CHARACTERS:
            raise ValueError(f"a record has over {MAX_LINE_CHARACTERS:,} characters")
    yield number, "".join(record)


def _job(record: str) -> Row:
    ids, _, named = record.partition("JobName=")
    owners = [match.start() for match in _OWNER.finditer(named)]
    if len(owners) != 1:
        raise ValueError("it has two readings, since it names two owners" if owners else "it has no UserId")
    name, rest = named[: owners[0]].rstrip(), named[owners[0] :]
    for key in ("HetJobIdSet=", "SLUID="):
        if len(words := name.rsplit(None, 1)) == 2 and words[1].startswith(key):
            name, ids = words[0], f"{ids} {words[1]}"
    # Free text, which may look like keys, comes after all that is read but MemPerTres.
    row = _values(_USERS_TEXT.split(rest, maxsplit=1)[0]) | _values(ids)
    for owner in ("user", "group"):
        row[owner] = row.get(owner, "").partition("(")[0]
    # A waiting job has a range, such as 4-8.
    for count in ("cpus", "nnodes"):
        row[count] = row.get(count, "").partition("-")[0]
    return row | {"jobname": name, "mempertres": "set" if " MemPerTres=" in rest else ""}


def _values(text: str) -> Row:
    """The first of a key counts."""
    parts = _KEY.split(text)[1:]
    return {column(key): value.strip() for key, value in reversed(list(zip(parts[::2], parts[1::2], strict=True)))}
