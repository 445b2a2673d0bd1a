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
    return ", ".join(f"{amount} {name.replace('_', ' ')}" for name, amount in counts.items() if amount) or "no input"
