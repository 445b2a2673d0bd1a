"""What the terminal, the page and a table of rows say of a sizing."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import structs

from batchscope.query.jobs.sizing.records import Kind, Request, Sizing, Spread
from batchscope.query.jobs.views import length
from batchscope.query.units import human

_FORMS = {"array": "Array", "cluster": "Cluster", "dag": "DAG"}
_WORDS: dict[str, Callable[[float], str]] = {
    "memory": lambda size: human(size, "bytes"),
    "cores": lambda count: f"{count:.1f}".removesuffix(".0"),
    "time": length,
    "gpus": lambda share: f"{share:.0%}",
}


def title(sizing: Sizing) -> str:
    return f"{_FORMS[sizing.form]} {sizing.id}"


def next_time(sizing: Sizing) -> str:
    return "In the submit file of the nodes that are not yet submitted" if sizing.form == "dag" else "Next time"


def counts(kind: Kind) -> str:
    states = {
        "completed": kind.completed,
        "cut short": kind.cut_short,
        "running": kind.running,
        "waiting": kind.waiting,
    }
    return ", ".join(f"{count:,} {state}" for state, count in states.items() if count) + (
        f", on {kind.gpu_model}" if kind.gpu_model else ""
    )


def table(kind: Kind) -> list[dict[str, str | None]]:
    """A row for each quantity of which something is known."""
    requested, advised = kind.requested, kind.advised or Request()
    quantities = (
        ("Peak memory", "memory", kind.peak_memory_bytes, requested.memory_bytes, advised.memory_bytes),
        ("Busy cores", "cores", kind.busy_cores, requested.cpus, advised.cpus),
        ("Run time", "time", kind.wall_seconds, requested.time_limit_seconds, advised.time_limit_seconds),
        ("GPU use", "gpus", kind.gpu_efficiency, None, None),
        ("GPU memory", "memory", kind.peak_gpu_memory_bytes, None, None),
    )
    rows = []
    for name, what, spread, *requests in quantities:
        values = [*(structs.astuple(spread) if spread else [None] * 4), *requests]
        cells = [None if value is None else _WORDS[what](value) for value in values]
        if any(cells):
            heads = ("", "least", "median", "90%", "most", "requested", "advised")
            rows.append(dict(zip(heads, [name, *cells], strict=True)))
    return rows


def outliers(kind: Kind) -> list[tuple[str, str]]:
    """Each member with its figure in words."""
    unit = {"cores": " cores"}
    return [(each.job, _WORDS[each.what](each.value) + unit.get(each.what, "")) for each in kind.outliers]


def saving(kind: Kind) -> str | None:
    amounts = ((kind.saved_memory_gb_hours, "GB-hours of memory"), (kind.saved_core_hours, "core-hours"))
    if not (saved := " and ".join(f"{human(amount)} {unit}" for amount, unit in amounts if amount)):
        return None
    on = f"the {kind.waiting:,} waiting members" if kind.waiting else f"another {kind.members:,} such jobs"
    return f"That saves about {saved} on {on}."


def rows(sizing: Sizing) -> Iterator[dict[str, Any]]:
    """One for each kind, of plain values in base units."""
    whole = {name: value for name, value in structs.asdict(sizing).items() if name != "kinds"}
    for kind in sizing.kinds:
        row: dict[str, Any] = whole | {"kind": kind.name, "gpu_model": kind.gpu_model}
        row |= {name: getattr(kind, name) for name in ("members", "completed", "cut_short", "running", "waiting")}
        for name in ("peak_memory_bytes", "busy_cores", "wall_seconds", "gpu_efficiency", "peak_gpu_memory_bytes"):
            row |= {f"{part}_{name}": getattr(getattr(kind, name), part, None) for part in Spread.__struct_fields__}
        for name in ("requested", "advised"):
            row |= {f"{name}_{part}": getattr(getattr(kind, name), part, None) for part in Request.__struct_fields__}
        row |= {name: getattr(kind, name) for name in ("saved_memory_gb_hours", "saved_core_hours", "command")}
        texts = {"outliers": " ".join(dict.fromkeys(each.job for each in kind.outliers)), "notes": " ".join(kind.notes)}
        yield row | {name: text or None for name, text in (texts | {"request": "\n".join(kind.request_lines)}).items()}
