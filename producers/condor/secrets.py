"""Takes secrets out of an ad, before anything else reads it."""

import fnmatch
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from batchscope.producers.condor.classads import MAX_DEPTH, Attributes

REDACTED = "REDACTED"

_AFTER_SCHEME = re.compile(r'(?<=://)(?:(?!://)[^\s"])+')
# A password may hold any character, so only a port tells its colon from a host's. A token comes with no colon.
_USER_AND_PASSWORD = re.compile(r"^(?:[^/:]*:(?!\d+/).*|[^/?]*)@")
# Signed URLs carry their token in the query, under names that no list could cover.
_PARAMETER = re.compile(r"(?<=[?&])[^&,\\]+")


def without_secrets(attributes: Attributes, patterns: tuple[str, ...], depth: int = 0) -> Attributes:
    """A copy without the attributes that the patterns name and without the credentials in URLs, at any depth."""
    kept = attributes.copy()
    for name in _secret_names(tuple(attributes), patterns):
        del kept[name]
    for name, value in kept.items():
        kind = type(value)
        if "://" in value if kind is str else kind is dict or kind is list:
            kept[name] = _cleaned(value, patterns, depth)
    return kept


@lru_cache(maxsize=512)
def _secret_names(names: tuple[str, ...], patterns: tuple[str, ...]) -> Sequence[str]:
    return [name for name in names if _is_secret(name, patterns)]


@lru_cache(maxsize=10_000)
def _is_secret(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def _cleaned(value: Any, patterns: tuple[str, ...], depth: int) -> Any:
    if isinstance(value, str):
        return _AFTER_SCHEME.sub(_without_credentials, value)
    if isinstance(value, dict):
        return without_secrets(value, patterns, depth + 1) if depth < MAX_DEPTH else None
    if isinstance(value, list):
        return [_cleaned(item, patterns, depth + 1) for item in value] if depth < MAX_DEPTH else None
    return value


def _without_credentials(url: re.Match[str]) -> str:
    return _PARAMETER.sub(REDACTED, _USER_AND_PASSWORD.sub(f"{REDACTED}@", url[0]))
