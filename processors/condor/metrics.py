"""Which metrics are made of which section of a poll."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from batchscope.processors.condor import job_metrics, slot_metrics
from batchscope.processors.condor.figures import Figures, node
from batchscope.processors.condor.tally import Tally
from batchscope.schemas.ads import ACCOUNTS, DAEMONS, JOB_SETS, JOBS, MAX_COUNTER_KEYS, SLOTS, Manifest

# The catalogue's names, by attribute.
_PRIORITIES = {
    "Priority": "effective",
    "PriorityFactor": "factor",
    "ResourcesUsed": "slots",
    "WeightedResourcesUsed": "weight",
    "AccumulatedUsage": "used_slot_seconds",
    "WeightedAccumulatedUsage": "used_weight_seconds",
}
_QUOTAS = {
    "ConfigQuota": "configured",
    "EffectiveQuota": "effective",
    "SubtreeQuota": "subtree",
    "Requested": "requested",
    "WeightedResourcesUsed": "used",
}


class View(NamedTuple):
    """Metrics that are published, withheld and set to zero together."""

    # Its state is kept under this name.
    name: str
    # The value of `pool_sections` that turns it on. The view of `up` has none.
    switch: str | None
    # What needs the tallies of all daemons, and is withheld if one is missing.
    of_pool: Callable[[Tally], Figures]
    # What one daemon's tally is enough for.
    of_daemon: Callable[[str, Tally], Figures] = lambda _daemon, _tally: Figures()
    # A sum over nothing is 0. A reading that a daemon no longer gives is unknown.
    is_sum: bool = True
    has_up: bool = False


def up(section: str, name: str, *, answered: bool) -> Figures:
    kind = "schedd" if is_of_schedds(section) else "collector"
    return Figures({("daemon.up", kind, name): answered}, {f"{kind}s.{node(name)}.up": answered})


def is_of_schedds(section: str) -> bool:
    return section in (JOBS, JOB_SETS)


def views(section: str, manifest: Manifest) -> list[View]:
    answers = View("schedds" if is_of_schedds(section) else f"{section} up", None, lambda _: Figures(), has_up=True)
    return [answers, *(view for view in _VIEWS[section] if view.switch in manifest.metrics)]


def _daemons(tally: Tally) -> Figures:
    figures = Figures()
    for daemon in tally.daemons:
        for attribute, value in daemon.numbers.items():
            figures.rows[f"daemon_ad.{attribute}", daemon.type, daemon.name] = value
            figures.points[f"{node(daemon.type)}s.{node(daemon.name)}.{node(attribute)}"] = value
    return figures


def _priorities(tally: Tally) -> Figures:
    figures = Figures()
    for account in tally.accounts:
        domain, group, user = account.domain, account.group, account.user
        for attribute, name in _PRIORITIES.items():
            if user and (value := account.numbers.get(attribute)) is not None:
                figures.rows[f"priorities.{name}", domain or "none", group or "none", user] = value
                nodes = ("priorities", domain or "None", group or "None", user, attribute)
                figures.points[".".join(map(node, nodes))] = value
    return figures


def _quotas(tally: Tally) -> Figures:
    figures = Figures()
    for account in tally.accounts:
        for attribute, name in _QUOTAS.items():
            if not account.user and (value := account.numbers.get(attribute)) is not None:
                figures.rows[f"quotas.{name}", account.group or "none"] = value
                figures.points[f"quotas.{node(account.group or 'None')}.{attribute}"] = value
    return figures


def _counters(ads: str, tally: Tally) -> Figures:
    figures = Figures()
    for (name, group_by, keys), amounts in tally.counters:
        unused = ("none",) * (MAX_COUNTER_KEYS - len(keys))
        figures.rows[f"counters.{name}", ads, ",".join(group_by) or "none", *keys, *unused] = amounts["value"]
        path = ".".join(map(node, ("counters", name, *keys, "value")))
        figures.points[path] = figures.points.get(path, 0) + amounts["value"]
    return figures


_OF_JOBS = [
    View("jobs", "jobs", job_metrics.of_pool, job_metrics.of_schedd),
    View("job counters", "jobs", partial(_counters, JOBS)),
    View("slot usage", "slots", job_metrics.usage_of_slots),
]
_VIEWS = {
    JOBS: _OF_JOBS,
    JOB_SETS: _OF_JOBS,
    SLOTS: [
        View("slots", "slots", slot_metrics.of_slots),
        View("slot counters", "slots", partial(_counters, SLOTS)),
        View("glideins", "glideins", slot_metrics.of_glideins),
    ],
    DAEMONS: [View("daemons", "daemons", _daemons, is_sum=False)],
    ACCOUNTS: [
        View("priorities", "priorities", _priorities, is_sum=False),
        View("quotas", "quotas", _quotas, is_sum=False),
    ],
}
