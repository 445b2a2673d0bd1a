"""The ACLs that this release needs and release 0.1.0 did not. A service waits for these, and ends without any other."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from batchscope.runtime.kafka import security
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BatchscopeError, Unavailable

Resource = Literal["topic", "group"]


class Right(NamedTuple):
    operation: str
    resource: Resource
    # Without the prefix, or a topic's version.
    name: str

    def target(self, settings: Settings) -> str:
        return f"{self.resource} {settings.prefix}.{self.name}{'.v1' if self.resource == 'topic' else ''}"


def _each(operation: str, resource: Resource, *names: str) -> list[Right]:
    return [Right(operation, resource, name) for name in names]


NEW_TOPICS = ("ledger", "job-hours", "internal-job-facts", "internal-jobs")
# By the roles of docs/security.md.
NEW = {
    "worker": [
        *_each("Read", "topic", "internal-job-facts", "internal-jobs", "dead-letters"),
        *_each("Write", "topic", *NEW_TOPICS, "samples", "ads", "history", "slurm-jobs", "workloads"),
        *_each("Read", "group", "upgrade"),
        *_each("Describe", "group", "elasticsearch", "graphite", "influxdb", "replay"),
    ],
    "Elasticsearch consumer": [
        *_each("Read", "topic", "ledger", "job-hours"),
        *_each("Write", "topic", "internal-job-facts"),
        *_each("Describe", "group", "process"),
    ],
    "repair": _each("Write", "topic", "internal-job-facts"),
    "dead-letters": _each("Describe", "group", "upgrade"),
}


def listing(settings: Settings) -> str:
    """What to tell an operator, with a line for each role and right."""
    lines = (f"    {role}: {right.operation} on {right.target(settings)}" for role in NEW for right in NEW[role])
    return "\n".join(["If the ACLs were made for release 0.1.0, grant these too. Services wait for them.", *lines])


def lacking(settings: Settings, lacked: Sequence[Right]) -> BatchscopeError:
    """Forbidden if any of the rights is an old one, and otherwise Unavailable."""
    for right in lacked:
        if not any(right in of_role for of_role in NEW.values()):
            return security.lacking(settings, right.operation, right.target(settings))
    names = ", ".join(f"{right.operation} on {right.target(settings)}" for right in lacked)
    cause = f"{security.who(settings)} lacks the right{'s' * (len(lacked) > 1)} {names}, new in this release"
    return Unavailable(f"Kafka at {settings.kafka}", cause, security.GRANT)
