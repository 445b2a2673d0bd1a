"""Values in the two ClassAd syntaxes, read into what HTCondor's own JSON would hold."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from batchscope.producers.condor.classads import MAX_DEPTH, expression

_ASSIGNMENT = re.compile(r"\s*(?:([A-Za-z_][\w.]*)|'([^']+)')\s*=\s*(\S.*)", re.DOTALL)
_NUMBER = re.compile(r"-?(?:\d{1,19}|(\d+(?:\.\d*)?(?:[eE][-+]?\d+)?))")
_WORDS = {"true": True, "false": False, "undefined": None}
_OPERATORS = {"=?=": "is", "=!=": "isnt"}
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))", re.DOTALL)
_CONTROLS = {b"a": b"\a", b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}


@dataclass(frozen=True)
class Syntax:
    string: re.Pattern[str]
    unescaped: Callable[[str], str]

    def attribute(self, source: str, depth: int = 0) -> tuple[str, Any] | None:
        """Of `Name = value`."""
        found = _ASSIGNMENT.match(source)
        return (found[1] or found[2], self.value(found[3].rstrip(), depth)) if found else None

    def value(self, source: str, depth: int = 0) -> Any:
        if source[0] == '"':
            if self.string.fullmatch(source):
                return self.unescaped(source[1:-1]) if "\\" in source else source[1:-1]
        elif number := _NUMBER.fullmatch(source):
            if not number[1]:
                return int(source)
            if math.isfinite(real := float(source)):
                return real
        elif source.lower() in _WORDS:
            return _WORDS[source.lower()]
        elif source[0] + source[-1] in ("{}", "[]") and (members := self._members(source)) is not None:
            if depth >= MAX_DEPTH:
                return None
            if source[0] == "{":
                return [self.value(member, depth + 1) for member in members]
            attributes = [self.attribute(member, depth + 1) for member in members]
            if all(attributes):
                return dict(filter(None, attributes))
        return expression(self._spelt_two_ways.sub(self._respelt, source))

    @cached_property
    def _punctuation(self) -> re.Pattern[str]:
        return re.compile(rf"{self.string.pattern}|[][(){{}},;]")

    @cached_property
    def _spelt_two_ways(self) -> re.Pattern[str]:
        return re.compile(rf'(?=["=\d])(?:{self.string.pattern}|(?<= )=[?!]=(?= )|(?<![\w.])\d+\.\d+(?:E[-+]\d+)?\b)')

    def _respelt(self, found: re.Match[str]) -> str:
        token = found[0]
        if token[0] != '"':
            return _OPERATORS.get(token) or (f"{real:.15E}" if 0 < (real := float(token)) < math.inf else token)
        if self is OLD and "\\" in token:
            return '"' + self.unescaped(token[1:-1]).replace("\\", "\\\\").replace('"', '\\"') + '"'
        return token

    def _members(self, source: str) -> list[str] | None:
        """The members of a list or an ad, or None if its bracket closes early, as in `{1, 2}[0]`."""
        members, start, depth = [], 1, 0
        for found in self._punctuation.finditer(source, 1, len(source) - 1):
            mark = found[0]
            depth += (mark in "([{") - (mark in ")]}")
            if depth < 0:
                return None
            if depth == 0 and mark in ",;":
                members.append(source[start : found.start()])
                start = found.end()
        members.append(source[start:-1])
        return [member.strip() for member in members if member.strip()]


def _without_escapes(text: str) -> str:
    # An octal escape is one byte of a character.
    content = _ESCAPE.sub(
        lambda found: bytes([int(found[1], 8)]) if found[1] else _CONTROLS.get(found[2], found[2]), text.encode()
    )
    return content.decode(errors="replace")


# Only a quote is escaped here. A backslash stands for itself, even just before the closing quote.
OLD = Syntax(re.compile(r'"[^"]*+(?:(?<=\\)"[^"]*+)*"'), lambda text: text.replace('\\"', '"'))
NEW = Syntax(re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL), _without_escapes)
