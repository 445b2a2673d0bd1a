"""Takes secrets out of an ad, before anything else reads it."""

import fnmatch
import re
from functools import cache, lru_cache
from itertools import filterfalse
from typing import Any

from batchscope.producers.condor.classads import MAX_DEPTH, Attributes

# As in the setting `secret_attributes`.
Patterns = tuple[str, ...]

REDACTED = "REDACTED"
_REMEMBERED_NAMES = 20_000

_AFTER_SCHEME = re.compile(r'(?<=://)(?:(?!://)[^\s"])+')
# A password may hold any character, so only a port tells its colon from a host's. A token comes with no colon.
_USER_AND_PASSWORD = re.compile(r"^(?:[^/:]*:(?!\d+/).*|[^/?]*)@")
# Signed URLs carry their token in the query, under names that no list could cover.
_PARAMETER = re.compile(r"(?<=[?&])[^&,\\]+")


def without_secrets(attributes: Attributes, patterns: Patterns, depth: int = 0) -> Attributes:
    """A copy without the attributes that the patterns name and without the credentials in URLs, at any depth."""
    kept = attributes.copy()
    for name in secrets_among(tuple(attributes), patterns):
        del kept[name]
    for name, value in kept.items():
        kind = type(value)
        if kind is not int and ("://" in value if kind is str else (kind is dict or kind is list) and value):
            kept[name] = cleaned(value, patterns, depth)
    return kept


@lru_cache(maxsize=512)
def secrets_among(names: tuple[str, ...], patterns: Patterns) -> list[str]:
    harmless, secrets = _harmless_names(patterns), []
    for name in filterfalse(harmless.__contains__, names):
        if _secret_name(patterns).match(name):
            secrets.append(name)
        elif len(harmless) < _REMEMBERED_NAMES:
            harmless.add(name)
    return secrets


@cache
def _harmless_names(patterns: Patterns) -> set[str]:
    """Filled as names are met. Ads differ in which names they have and in their order, but seldom bring a new one."""
    return set()


@cache
def _secret_name(patterns: Patterns) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)", re.IGNORECASE)


def cleaned(value: Any, patterns: Patterns, depth: int = 0) -> Any:
    """One attribute's value without its secrets. Only a list, an ad or a text with "://" in it can have any."""
    if isinstance(value, str):
        return _AFTER_SCHEME.sub(_without_credentials, value) if "://" in value else value
    if isinstance(value, dict):
        return without_secrets(value, patterns, depth + 1) if depth < MAX_DEPTH else None
    if isinstance(value, list):
        return [cleaned(item, patterns, depth + 1) for item in value] if depth < MAX_DEPTH else None
    return value


def _without_credentials(url: re.Match[str]) -> str:
    return _PARAMETER.sub(REDACTED, _USER_AND_PASSWORD.sub(f"{REDACTED}@", url[0]))
