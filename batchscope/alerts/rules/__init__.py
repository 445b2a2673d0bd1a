"""The table of rules. Each is a pure function of a moment."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from batchscope.alerts.moment import Moment
from batchscope.alerts.rules import bursts, digest, nodes, running, waiting
from batchscope.schemas.alerts import Alert


class Rule(NamedTuple):
    raises: Callable[[Moment], Iterable[Alert]]
    for_owner: bool = True
    for_operators: bool = False
    # The store keeps only the latest state of a queued job and of a node.
    can_replay: bool = True


RULES = {
    "idle_cores": Rule(running.idle_cores),
    "idle_gpu": Rule(running.idle_gpu),
    "memory_near_limit": Rule(running.memory_near_limit),
    "oversized_array": Rule(waiting.oversized_array, can_replay=False),
    "failure_burst": Rule(bursts.failure_burst, for_operators=True),
    "hold_burst": Rule(bursts.hold_burst, for_operators=True, can_replay=False),
    "bad_node": Rule(nodes.bad_node, for_owner=False, for_operators=True),
    "node_down": Rule(nodes.node_down, for_owner=False, for_operators=True, can_replay=False),
    "node_silent": Rule(nodes.node_silent, for_owner=False, for_operators=True, can_replay=False),
    "weekly_digest": Rule(digest.weekly_digest),
}


def raised(moment: Moment, *, replay: bool = False) -> list[Alert]:
    chosen = (rule for name, rule in RULES.items() if name not in moment.settings.alert_skip_rules)
    alerts = [alert for rule in chosen if rule.can_replay or not replay for alert in rule.raises(moment)]
    for alert in alerts:
        alert.time = alert.time or moment.time
    return sorted(alerts, key=lambda alert: (list(RULES).index(alert.rule), alert.subject))
