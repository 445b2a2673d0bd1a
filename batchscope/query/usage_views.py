"""Totals as people read them."""

from collections.abc import Sequence

from batchscope.query.jobs.views import length
from batchscope.query.usage import Row

# How much of a period's start names it.
_DIGITS = {"day": 10, "week": 10, "month": 7, "year": 4}
_MEASURED = {"core": "measured_share", "gpu": "gpu_measured_share"}


def table(rows: Sequence[Row], by: Sequence[str], period: str | None) -> list[dict[str, str | None]]:
    """With a last line of the total, if there are several."""
    has = {name for name in ("gpu_hours", "energy_kwh", "co2_kg") if any(row[name] for row in rows)}
    lines = [
        {**({period: period_name(row["time"], period)} if period else {}), **{key: row[key] for key in by}}
        | _figures(row, has)
        for row in rows
    ]
    if len(rows) > 1:
        names = dict.fromkeys([*([period] if period else []), *by], " ") | {period or by[0]: "total"}
        lines.append({**names, **_figures(total(rows), has), "mean wait": " "})
    return lines


def period_name(time: str, period: str) -> str:
    return time[: _DIGITS[period]]


def split(row: Row) -> tuple[float, float, float]:
    """Its core-hours that were used, that were wasted, and that nothing measured."""
    held, wasted = row["core_hours"] or 0, row["wasted_core_hours"] or 0
    measured = held * (row["measured_share"] or 0)
    return max(measured - wasted, 0), wasted, max(held - max(measured, wasted), 0)


def total(rows: Sequence[Row]) -> Row:
    summed: Row = {"mean_wait_seconds": None}
    for name in (name for name in rows[0] if name.endswith(("jobs", "_hours", "_kwh", "_kg"))):
        known = [row[name] for row in rows if row[name] is not None]
        summed[name] = sum(known) if known else None
    for unit, share in _MEASURED.items():
        held = summed[f"{unit}_hours"]
        summed[share] = sum(row[share] * row[f"{unit}_hours"] for row in rows if row[share]) / held if held else None
    return summed


def hours(value: float | None) -> str | None:
    return None if value is None else f"{value:,.{0 if value >= 100 or value == 0 else 1 if value >= 1 else 2}f}"


def wasted(row: Row, unit: str) -> str | None:
    """With its share of the hours that were measured."""
    amount, measured = row[f"wasted_{unit}_hours"], (row[_MEASURED[unit]] or 0) * (row[f"{unit}_hours"] or 0)
    return f"{hours(amount)} ({min(amount / measured, 1):.0%})" if amount and measured >= 0.01 else hours(amount)


def _figures(row: Row, has: set[str]) -> dict[str, str | None]:
    shares = {unit: None if row[name] is None else f"{row[name]:.0%}" for unit, name in _MEASURED.items()}
    gpus = {"GPU-h": hours(row["gpu_hours"]), "GPU wasted": wasted(row, "gpu"), "GPU measured": shares["gpu"]}
    return {
        "jobs": f"{row['jobs']:,}",
        "failed": f"{row['failed_jobs']:,}",
        "core-h": hours(row["core_hours"]),
        "wasted": wasted(row, "core"),
        "measured": shares["core"],
        **(gpus if "gpu_hours" in has else {}),
        "GB-h": hours(row["memory_gb_hours"]),
        **({"kWh": hours(row["energy_kwh"]), "idle kWh": hours(row["idle_energy_kwh"])} if "energy_kwh" in has else {}),
        **({"kg CO2": hours(row["co2_kg"])} if "co2_kg" in has else {}),
        "mean wait": None if row["mean_wait_seconds"] is None else length(row["mean_wait_seconds"]),
    }
