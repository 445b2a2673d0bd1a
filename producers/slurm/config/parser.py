"""Slurm's configuration syntax, with the file and line of everything that is read."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from batchscope.schemas.findings import Correction, Finding, Severity

_COMMENT = re.compile(r"(?<!\\)#.*")
_INCLUDE = re.compile(r"include\s+([^=\s].*)", re.IGNORECASE)
_PAIR = re.compile(r'\s*([\w.]+)\s*[-+*/]?=\s*("[^"]*"|\S*)')
_CLUSTER_NAME = re.compile(r'ClusterName\s*=\s*"?([^\s"]+)', re.IGNORECASE)
# Loose enough for a misspelt key, which is when such a line is shown.
_PASSWORD = re.compile(r'(\w*(?:DBPa|Pass)\w*\s*=\s*)("[^"]*"|\S+)', re.IGNORECASE)


@dataclass(frozen=True)
class Line:
    """One statement, without its comment. Backslashes can continue it over several lines of the file."""

    path: Path
    numbers: range
    text: str

    @property
    def place(self) -> str:
        return f"{self.path}:{self.numbers[0]}"

    def changed_to(self, text: str) -> Correction:
        # Reports get pasted into tickets.
        return Correction(self.path, self.numbers, _PASSWORD.sub(r"\1YOUR_PASSWORD", text.strip()))


@dataclass(frozen=True)
class Setting:
    line: Line
    key: str
    value: str
    # Where it is in the line, which can hold several.
    span: tuple[int, int]

    @property
    def place(self) -> str:
        return self.line.place

    def with_value(self, value: str) -> Correction:
        return self._replaced_by(_pair(self.key, value))

    def with_key(self, key: str) -> Correction:
        return self._replaced_by(_pair(key, self.value))

    def removed(self) -> Correction:
        return self._replaced_by("")

    def _replaced_by(self, text: str) -> Correction:
        start, end = self.span
        return self.line.changed_to(f"{self.line.text[:start]} {text}{self.line.text[end:]}")


@dataclass
class ConfFile:
    """A file together with those that it includes."""

    path: Path
    # Where the absolute paths of its includes start.
    root: Path
    lines: list[Line] = field(default_factory=list)
    # Loops, and files that could not be read.
    findings: list[Finding] = field(default_factory=list)
    # False if a part is unread, so that a setting which seems absent may be there.
    complete: bool = True

    def addition(self, key: str, value: str) -> Correction:
        return Correction(self.path, range(0), _pair(key, value))


def read(path: Path, cluster: str = "", root: Path = Path("/")) -> ConfFile:
    """Read a file and its includes, in which `%c` stands for the cluster. A file that does not exist is empty."""
    file = ConfFile(path, root)
    if os.path.lexists(path):
        _read_into(file, path, cluster, ())
    return file


def settings_of(line: Line) -> tuple[list[Setting], str]:
    """The line's `Key=value` pairs, and whatever follows the last of them."""
    settings, position = [], 0
    while pair := _PAIR.match(line.text, position):
        settings.append(Setting(line, pair[1], pair[2].strip('"'), pair.span()))
        position = pair.end()
    return settings, line.text[position:].strip()


def cluster_name(file: ConfFile) -> str:
    names = [match[1] for line in file.lines if (match := _CLUSTER_NAME.match(line.text))]
    return names[-1].lower() if names else ""


def _pair(key: str, value: str) -> str:
    return f'{key}="{value}"' if " " in value else f"{key}={value}"


def _read_into(file: ConfFile, path: Path, cluster: str, including: tuple[str, ...]) -> None:
    try:
        text = path.read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        file.complete = False
        cause = f"it could not be read, so it was not checked ({error.strerror})"
        file.findings.append(Finding(Severity.ERROR, str(path), cause, "Check the path, or run the doctor as root."))
        return
    including = (*including, os.path.realpath(path))
    for line in _statements(path, text):
        include = _INCLUDE.fullmatch(line.text)
        if not include:
            file.lines.append(line)
            continue
        name = include[1].strip('"').replace("%c", cluster or cluster_name(file))
        for target in _included(file, line, name):
            if os.path.realpath(target) in including:
                cause = f"it includes {target}, which is already being read"
                file.findings.append(Finding(Severity.ERROR, line.place, cause, "Break the loop.", line.changed_to("")))
            else:
                _read_into(file, target, cluster, including)


def _included(file: ConfFile, line: Line, name: str) -> list[Path]:
    is_absolute = name.startswith("/")
    folder, name = file.root if is_absolute else line.path.parent, name.lstrip("/")
    target = folder / name
    found = sorted(folder / match for match in glob.glob(name, root_dir=folder))  # noqa: PTH207 (any pattern is valid)
    if found:
        return found
    if is_absolute and not os.path.lexists(target.parent):
        # The files may be a copy from another machine.
        file.complete = False
        cause = f"{target.parent} is not on this machine, so {target.name} was not checked"
        file.findings.append(Finding(Severity.NOTE, line.place, cause, "Run the doctor on a compute node."))
    elif glob.escape(name) == name:
        cause = f"the included file {target} does not exist"
        fix = "Create it, or remove the line."
        file.findings.append(Finding(Severity.ERROR, line.place, cause, fix, line.changed_to("")))
    return []


def _statements(path: Path, text: str) -> Iterator[Line]:
    first, joined = 1, ""
    # The added empty line ends a statement that the file leaves open.
    physical = text.removesuffix("\n").split("\n")
    for number, raw in enumerate([*physical, ""], 1):
        part = _COMMENT.sub("", raw).rstrip()
        if (len(part) - len(part.rstrip("\\"))) % 2:
            joined += part[:-1]
            continue
        if statement := (joined + part).strip():
            yield Line(path, range(first, min(number, len(physical)) + 1), statement)
        first, joined = number + 1, ""
