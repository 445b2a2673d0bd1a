"""A ClassAd as plain data, in the form of HTCondor's own JSON, and the evaluation of its attributes."""

import logging
import re
from collections.abc import Set
from functools import cache, lru_cache
from typing import Any

from batchscope.schemas.ads import MAX_NAME_LENGTH, MAX_TIME

log = logging.getLogger(__name__)

Attributes = dict[str, Any]

# Of lists and ads inside an ad.
MAX_DEPTH = 32
MAX_AD_CHARACTERS = 16_000_000

_EXPRESSION_START, _EXPRESSION_END = "/Expr(", ")/"
_NUMBERS = (int, float)
_WORD = re.compile(r"[A-Za-z_]\w*")
_CLOCK = re.compile(r"\btime\(\s*\)|\bCurrentTime\b", re.IGNORECASE)


def expression(source: str) -> str:
    return f"{_EXPRESSION_START}{source}{_EXPRESSION_END}"


def _is_expression(value: object) -> bool:
    return type(value) is str and value.startswith(_EXPRESSION_START) and value.endswith(_EXPRESSION_END)


class ClassAd:
    """Evaluated attributes by lower-case name. One that is absent, undefined or of another type is None."""

    def __init__(self, attributes: Attributes) -> None:
        self.attributes = attributes
        self._spellings = _spellings(tuple(attributes))
        # The lower-case names that its evaluated expressions have referred to.
        self.referred: Set[str] = frozenset()

    def value(self, name: str) -> Any:
        if name not in self._spellings:
            return None
        value = self.attributes[self._spellings[name]]
        return _evaluate(self._scope_of(name), name) if type(value) is str and _is_expression(value) else value

    # A header takes dozens of these calls, so each looks up a plain value itself, and leaves the rest to `value`.

    def text(self, name: str) -> str | None:
        if name not in self._spellings:
            return None
        value = self.attributes[self._spellings[name]]
        if type(value) is str and _EXPRESSION_START in value:
            value = self.value(name)
        return value[:MAX_NAME_LENGTH] if type(value) is str and value else None

    def number(self, name: str, unit: int = 1) -> float | None:
        if name not in self._spellings:
            return None
        value = self.attributes[self._spellings[name]]
        if type(value) is str:
            value = self.value(name)
        # The comparison also fails for NaN.
        return float(value * unit) if type(value) in _NUMBERS and abs(value) < 2**63 else None

    def integer(self, name: str) -> int | None:
        if name not in self._spellings:
            return None
        value = self.attributes[self._spellings[name]]
        if type(value) is int and abs(value) < 2**63:
            return value
        number = self.value(name)
        return int(number) if type(number) in _NUMBERS and abs(number) < 2**63 else None

    def time(self, name: str) -> int | None:
        """HTCondor writes 0 for what has not happened."""
        value = self.integer(name)
        return value if value and 0 < value < MAX_TIME else None

    def flag(self, name: str) -> bool:
        """As in a constraint, a number other than 0 is true."""
        value = self.value(name)
        return type(value) in (bool, int, float) and bool(value)

    def items(self, name: str) -> list[str]:
        """Of text with commas between them, or of a list of texts."""
        value = self.value(name)
        items = value.split(",") if type(value) is str else value if type(value) is list else []
        texts = [item.strip() for item in items if type(item) is str and not _is_expression(item)]
        return [text[:MAX_NAME_LENGTH] for text in texts if text]

    def _scope_of(self, name: str) -> str:
        """An ad of this attribute and all it may refer to. It parses far faster than the whole, and often repeats."""
        sources: dict[str, str] = {}
        wanted = [name]
        # An ad in a file is evaluated as of when it was written.
        clock = self._clock()
        while wanted:
            word = wanted.pop()
            if word in self._spellings and word not in sources:
                value = self.attributes[self._spellings[word]]
                if type(value) is int:
                    sources[word] = str(value)
                else:
                    sources[word], words = (_cached_with_words if type(value) is str else _with_words)(value, clock)
                    wanted += words
        self.referred |= sources.keys()
        # Until htcondor2 is imported, the ClassAd library does not know MY.
        return "[my = self; " + "; ".join(map(" = ".join, sources.items())) + "]"

    def _clock(self) -> str:
        if "servertime" in self._spellings:
            return "servertime"
        return "mycurrenttime" if "mycurrenttime" in self._spellings else "time()"


@lru_cache(maxsize=512)
def _spellings(names: tuple[str, ...]) -> dict[str, str]:
    return {name.lower(): name for name in names}


def _source(value: Any, clock: str) -> str:
    """The value in the ClassAd language."""
    if _is_expression(value):
        return _CLOCK.sub(clock, value[len(_EXPRESSION_START) : -len(_EXPRESSION_END)])
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if isinstance(value, list):
        return "{" + ", ".join(_source(item, clock) for item in value) + "}"
    if isinstance(value, dict):
        return "[" + "; ".join(f"'{name}' = {_source(item, clock)}" for name, item in value.items()) + "]"
    return "undefined" if value is None else str(value)


def _with_words(value: Any, clock: str) -> tuple[str, list[str]]:
    """The value's source, and each word in it that may name an attribute."""
    source = _source(value, clock)
    return source, _WORD.findall(source.lower())


# Nearly every job has HTCondor's default expressions for its requests.
_cached_with_words = lru_cache(maxsize=256)(_with_words)


@lru_cache(maxsize=1024)
def _evaluate(scope: str, name: str) -> object:
    classad2 = _bindings()
    if classad2 is None:
        return None
    try:
        value = classad2.ClassAd(scope).eval(name)
    except (classad2.ClassAdException, ValueError, RuntimeError, OverflowError):
        return None
    return value if type(value) in (str, int, float, bool) else None


@cache
def _bindings() -> Any:
    try:
        import classad2
    except ImportError:
        log.warning(
            "The htcondor package is not installed, so ClassAd expressions stay unevaluated, and a request that is"
            " one has no number. On Linux, `pip install htcondor` adds it."
        )
        return None
    return classad2
