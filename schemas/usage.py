"""What a job used and wasted, by the same arithmetic for every scheduler."""

HOUR = 3600


def derive(
    *,
    submitted_at: float | None = None,
    started_at: float | None = None,
    cores: float | None = None,
    gpus: float | None = None,
    wall_seconds: float | None = None,
    badput_seconds: float | None = None,
    cpu_seconds: float | None = None,
    peak_memory_bytes: float | None = None,
    request_memory_bytes: float | None = None,
) -> dict[str, float]:
    """The derived fields of `collections.jobs`. One whose inputs are missing is left out.

    `badput_seconds` is the part of `wall_seconds` whose work was thrown away.
    """
    derived = {}
    if submitted_at is not None and started_at is not None:
        derived["queue_wait_seconds"] = max(started_at - submitted_at, 0)
    # A request of under a byte is no request, and dividing by it could overflow.
    if peak_memory_bytes is not None and request_memory_bytes is not None and request_memory_bytes >= 1:
        derived["memory_efficiency"] = peak_memory_bytes / request_memory_bytes
    if wall_seconds is None:
        return derived
    if gpus is not None:
        derived["gpu_hours"] = gpus * wall_seconds / HOUR
    if cores is None:
        return derived
    held = cores * wall_seconds
    derived["core_hours"] = held / HOUR
    lost = cores * min(badput_seconds or 0, wall_seconds)
    if badput_seconds is not None:
        derived["badput_core_hours"] = lost / HOUR
    if cpu_seconds is not None and held >= 1:
        efficiency = derived["cpu_efficiency"] = cpu_seconds / held
        # All of the lost time, and the idle share of the rest, so that no core-second is wasted twice.
        derived["wasted_core_hours"] = (lost + (held - lost) * max(1 - efficiency, 0)) / HOUR
    return derived
