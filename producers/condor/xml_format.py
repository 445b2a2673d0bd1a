"""Reads what `-xml` prints.

The parser is given a root element of ours first. A DOCTYPE is then a syntax error wherever it stands, so a file can
declare no entity and name no other file. Only the exact lines that HTCondor prints are taken out beforehand.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TextIO
from xml.parsers import expat

from batchscope.producers.condor.classads import MAX_AD_CHARACTERS, MAX_DEPTH, Attributes, expression
from batchscope.producers.condor.syntax import NEW
from batchscope.producers.files.opening import BLOCK_CHARACTERS, Damaged

_FIRST_ELEMENT = re.compile(r"(?:\s|-- .*\n)*+(?=<)(?s:.*?)<(?:!DOCTYPE )?classads\b")
# There is a prologue for each schedd that was asked.
_PROLOGUE = re.compile(r'<\?xml [^<>\n]*\?>|<!DOCTYPE classads SYSTEM "classads\.dtd">|^-- [A-Z]\w+: .*', re.MULTILINE)
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_FUNCTIONS = {"at": "absTime", "rt": "relTime"}
# The root, the list of ads and an ad, then an attribute and its value for each level.
_MAX_ELEMENT_DEPTH = 3 + 2 * (MAX_DEPTH + 1)


@dataclass(slots=True)
class _Element:
    tag: str
    properties: dict[str, str]
    text: list[str] = field(default_factory=list)
    children: list[Any] = field(default_factory=list)


class _Builder:
    def __init__(self) -> None:
        self.finished: list[Attributes] = []
        self._open: list[_Element] = []
        self._too_deep = 0

    def start(self, tag: str, properties: dict[str, str]) -> None:
        if len(self._open) >= _MAX_ELEMENT_DEPTH:
            self._too_deep += 1
        else:
            self._open.append(_Element(tag, properties))

    def text(self, text: str) -> None:
        if self._open[-1].tag not in ("root", "classads"):
            self._open[-1].text.append(text)

    def end(self, tag: str) -> None:
        if self._too_deep:
            self._too_deep -= 1
            return
        element = self._open.pop()
        if not self._open:
            return
        parent = self._open[-1]
        if parent.tag == "classads":
            if tag == "c":
                self.finished.append(_value(element))
        elif parent.tag == "c":
            if tag == "a" and "n" in element.properties:
                parent.children.append((element.properties["n"], next(iter(element.children), None)))
        else:
            parent.children.append(_value(element))


def recognises(head: str) -> bool:
    return bool(_FIRST_ELEMENT.match(head))


def ads(text: TextIO) -> Iterator[Attributes]:
    builder, parser = _Builder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.text
    parser.Parse("<root>")
    size = 0
    while True:
        block = text.read(BLOCK_CHARACTERS) + text.readline(MAX_AD_CHARACTERS)
        try:
            parser.Parse(_NOT_IN_XML.sub("\ufffd", _PROLOGUE.sub("", block)) if block else "</root>", not block)
        except expat.ExpatError as error:
            yield from builder.finished
            if not block:
                raise Damaged(f"it is cut short at line {error.lineno}") from None
            if "<!DOCTYPE" in _PROLOGUE.sub("", block):
                raise Damaged("it has a DOCTYPE of its own, and entities are never expanded") from None
            raise Damaged(f"line {error.lineno} is not valid XML") from None
        size = 0 if builder.finished else size + len(block)
        if size > MAX_AD_CHARACTERS:
            raise Damaged(f"the ad at line {parser.CurrentLineNumber} has over {MAX_AD_CHARACTERS:,} characters")
        yield from builder.finished
        builder.finished.clear()
        if not block:
            return


def _value(element: _Element) -> Any:
    """None for `undefined`, and for what makes no sense."""
    text = "".join(element.text)
    match element.tag:
        case "c":
            return dict(element.children)
        case "l":
            return element.children
        case "s":
            return NEW.unescaped(text) if "\\" in text else text
        case "b":
            return element.properties.get("v") in ("t", "true")
        case "i" | "e" if text.strip():
            return NEW.value(text.strip())
        case "r":
            with suppress(ValueError):
                return real if math.isfinite(real := float(text)) else expression(f'real("{text}")')
        case "er":
            return expression("error")
        case "at" | "rt":
            return expression(f'{_FUNCTIONS[element.tag]}("{text}")')
    return None
