"""Numbers in base units, as people read them."""

from collections.abc import Mapping, Sequence

_BYTES = [(1024.0**power, name) for power, name in enumerate(("B", "KiB", "MiB", "GiB", "TiB", "PiB"))]
_SCALES: Mapping[str, Sequence[tuple[float, str]]] = {
    "bytes": _BYTES,
    "bytes per second": [(size, f"{name}/s") for size, name in _BYTES],
    "seconds": [(1e-9, "ns"), (1e-6, "us"), (1e-3, "ms"), (1, "s"), (60, "min"), (3600, "h"), (86400, "d")],
    "watts": [(1, "W"), (1e3, "kW"), (1e6, "MW")],
    "joules": [(1, "J"), (3600, "Wh"), (3.6e6, "kWh"), (3.6e9, "MWh")],
    "grams": [(1, "g"), (1e3, "kg"), (1e6, "t")],
    "hertz": [(1, "Hz"), (1e3, "kHz"), (1e6, "MHz"), (1e9, "GHz")],
}


def scale(value: float, unit: str) -> tuple[float, str]:
    """The size and name of the largest unit of which the value has at least one."""
    scales = _SCALES.get(unit, [(1, unit)])
    fitting = [scale for scale in scales if scale[0] <= (abs(value) or 1)]
    return fitting[-1] if fitting else scales[0]


def human(value: float, unit: str = "") -> str:
    """To about three digits. A unit without multiples is left for the caller to name."""
    size, name = scale(value, unit)
    scaled = value / size
    rounded = f"{scaled:,.0f}" if abs(scaled) >= 100 else f"{scaled:.3g}"
    return f"{rounded} {name}" if unit in _SCALES else rounded
