"""What this process has done."""

import re
from collections import Counter
from typing import Literal

Name = Literal["records_in", "records_out", "dead_letters", "old_samples", "refetched_messages"]

MEANINGS: dict[Name, str] = {
    "records_in": "Records read from a source or a topic",
    "records_out": "Records that Kafka acknowledged",
    "dead_letters": "Files, messages and documents refused",
    "old_samples": "Samples from before the horizon",
    "refetched_messages": "Messages that Faust dropped and the worker fetched again",
}

# By topic, the messages of this process's partitions that it has yet to finish.
lag: dict[str, int] = {}
counts: Counter[Name] = Counter()


def count(name: Name, amount: int = 1) -> None:
    counts[name] += amount


def summary() -> str:
    phrases: dict[Name, str] = {
        "records_in": "records read",
        "records_out": "sent",
        "dead_letters": "refused",
        "old_samples": "samples older than the horizon",
        "refetched_messages": "messages fetched again",
    }
    parts = [f"{counts[name]:,} {phrase}" for name, phrase in phrases.items() if counts[name]]
    return ", ".join(re.sub(r"^(1 \w+)s ", r"\1 ", part) for part in parts) or "no input"
