"""What this process has done."""

from collections import Counter
from typing import Literal

Name = Literal[
    "records_in",  # records read from a source or a topic
    "records_out",  # records that Kafka acknowledged
    "dead_letters",  # files, messages and documents refused
    "old_samples",  # samples from before the horizon
    "refetched_messages",  # messages that Faust dropped and the worker fetched again
]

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
    return ", ".join(f"{counts[name]:,} {phrase}" for name, phrase in phrases.items() if counts[name]) or "no input"
