"""Reads what `-long` prints: an attribute a line, and an empty line after each ad."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TextIO

from batchscope.producers.condor.classads import MAX_DEPTH, Attributes, expression
from batchscope.producers.condor.damage import MAX_AD_CHARACTERS, Damaged

# condor_q's "-- Schedd: ..." and the "*** Offset = ..." of a history file.
_BANNERS = ("-- ", "***")
_ASSIGNMENT = re.compile(r"\s*([A-Za-z_][\w.]*)\s*=\s*(\S.*)", re.DOTALL)
_INTEGER = re.compile(r"-?\d{1,19}")
_REAL = re.compile(r"-?\d{1,99}(?:\.\d*)?(?:[eE](?:-\d+|\+?\d{1,2}))?")
# Only a quote is escaped here. A backslash stands for itself, even just before the closing quote.
_STRING = re.compile(r'"(?:[^"]|(?<=\\)")*"')
_PUNCTUATION = re.compile(rf"{_STRING.pattern}|[][(){{}},;]")
_LONE_BACKSLASH = re.compile(r'\\(?!")')
_WORDS = {"true": True, "false": False, "undefined": None}
_CACHED_LINE_LENGTH = 500


def recognises(head: str) -> bool:
    lines = [line for line in head.splitlines() if line.strip() and not line.startswith(_BANNERS)]
    # Settings files have assignments too, but not a run of them with capitalised names and one space either side.
    whole_lines = lines[:-1] or lines
    return (
        bool(lines)
        and all(re.match(r"[A-Za-z_][\w.]* = \S", line) for line in whole_lines[:5])
        and any(re.match(r"[A-Z]+[a-z]", line) for line in lines)
    )


def ads(text: TextIO) -> Iterator[Attributes]:
    """Nested values are shared between ads, and must not be changed."""
    ad: Attributes = {}
    size = 0
    for number, line in enumerate(iter(lambda: text.readline(MAX_AD_CHARACTERS), ""), 1):
        size += len(line)
        if size >= MAX_AD_CHARACTERS:
            raise Damaged(f"the ad at line {number} has over {MAX_AD_CHARACTERS:,} characters")
        if line[-1] != "\n":
            raise Damaged(f"it is cut short: line {number} has no line break")
        if found := _cached_attribute(line) if len(line) < _CACHED_LINE_LENGTH else _attribute(line):
            ad[found[0]] = found[1]
        elif line.isspace() or line.startswith(_BANNERS):
            if ad:
                yield ad
            ad, size = {}, 0
        else:
            raise Damaged(f"line {number} is not of the form Name = value")
    if ad:
        yield ad


def _attribute(line: str, depth: int = 0) -> tuple[str, Any] | None:
    found = _ASSIGNMENT.match(line)
    return (found[1], _value(found[2].rstrip(), depth)) if found else None


# Most lines of a queue repeat from one job to the next.
_cached_attribute = lru_cache(maxsize=20_000)(_attribute)


def _value(source: str, depth: int) -> Any:
    if _INTEGER.fullmatch(source):
        return int(source)
    if _STRING.fullmatch(source):
        return source[1:-1].replace('\\"', '"')
    if _REAL.fullmatch(source):
        return float(source)
    if source.lower() in _WORDS:
        return _WORDS[source.lower()]
    if source[0] + source[-1] in ("{}", "[]") and depth < MAX_DEPTH and (members := _members(source)) is not None:
        if source[0] == "{":
            return [_value(member, depth + 1) for member in members]
        attributes = [_attribute(member, depth + 1) for member in members]
        if all(attributes):
            return dict(filter(None, attributes))
    return expression(_LONE_BACKSLASH.sub(r"\\\\", source))


def _members(source: str) -> list[str] | None:
    """The members of a list or an ad, or None if its bracket closes early, as in `{1, 2}[0]`."""
    members, start, depth = [], 1, 0
    for found in _PUNCTUATION.finditer(source, 1, len(source) - 1):
        mark = found[0]
        depth += (mark in "([{") - (mark in ")]}")
        if depth < 0:
            return None
        if depth == 0 and mark in ",;":
            members.append(source[start : found.start()])
            start = found.end()
    members.append(source[start:-1])
    return [member.strip() for member in members if member.strip()]
