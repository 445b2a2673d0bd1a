"""Slurm does not escape a bar in free text, so a row may have more cells than its table has columns."""

import re

FREE_TEXT = frozenset(
    (
        *("jobname", "comment", "admincomment", "systemcomment", "extra", "wckey", "mcslabel", "container"),
        *("constraints", "features", "clusterfeatures", "prefer", "licenses", "network", "burstbuffer"),
        *("submitline", "command", "workdir", "stdin", "stdout", "stderr"),
    )
)
# The work for a row grows with the square of this.
_MOST_EXTRA_CELLS = 100
_NOTHING = r"|N/A|None|NONE|Unknown|\(null\)"
_SHAPES = {
    name: re.compile(shape)
    for shape, names in {
        r"[\ds]\S*": ("jobid", "jobidraw"),
        r"[A-Z_]+( by \d+)?": ("state",),
        r"\d{9,10}|\d{4}-\d\d-\d\d[T ]\S+" + _NOTHING: ("submit", "eligible", "start", "end"),
        r"[\d.-]+:[\d:.]+|INVALID|": ("elapsed", "totalcpu", "usercpu", "systemcpu"),
        r"\d[\d.]*[KMGTP]?[nc?]?" + _NOTHING: ("cpus", "reqcpus", "nnodes", "ntasks", "elapsedraw", "reqmem", "maxrss"),
        r"\d+(:\d+)?|": ("exitcode",),
        r"[^\s=]+=\S+" + _NOTHING: ("alloctres", "reqtres", "tresusageintot"),
        r"[^\s=]*": ("user", "group", "account", "partition", "qos", "cluster"),
    }.items()
    for name in names
}


def only_reading(cells: list[str], columns: list[str], separator: str) -> list[str]:
    """One cell for each column, of which free text other than the job's name may be left empty. Raises ValueError."""
    extra = len(cells) - len(columns)
    free = [index for index, name in enumerate(columns) if name in FREE_TEXT]
    if len(free) == 1:
        start, end = free[0], free[0] + extra + 1
        return [*cells[:start], separator.join(cells[start:end]), *cells[end:]]
    if extra > _MOST_EXTRA_CELLS:
        raise ValueError(f"its free text holds over {_MOST_EXTRA_CELLS} bars")
    # By the number of extra cells that they have taken, the readings of the columns so far. Two are enough.
    readings: dict[int, set[tuple[str, ...]]] = {0: {()}}
    for index, name in enumerate(columns):
        longer: dict[int, set[tuple[str, ...]]] = {}
        for taken, starts in readings.items():
            if name in _SHAPES and not _SHAPES[name].fullmatch(cells[index + taken].strip()):
                continue
            for then in range(taken, extra + 1) if name in FREE_TEXT else (taken,):
                if len(found := longer.setdefault(then, set())) < 2:
                    is_read = name == "jobname" or name not in FREE_TEXT
                    cell = separator.join(cells[index + taken : index + then + 1]) if is_read else ""
                    found.update((*start, cell) for start in sorted(starts)[:2])
        readings = longer
    whole = readings.get(extra, set())
    if len(whole) > 1:
        texts = " and ".join(columns[index] for index in free)
        raise ValueError(f"it has two readings, since a {separator} may belong to more than one of {texts}")
    if not whole:
        raise ValueError("its columns do not match the header")
    return list(whole.pop())
