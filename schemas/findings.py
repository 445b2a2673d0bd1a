"""What a doctor found: the place, the cause, the fix and, where one line cures it, that line."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class Severity(StrEnum):
    # Something fails, or does not start.
    ERROR = "error"
    # Everything runs, but data is silently missing.
    WARNING = "warning"
    # No fault: something that could not be checked from here, or that may be intended.
    NOTE = "note"


@dataclass(frozen=True)
class Correction:
    path: Path
    # The numbers of the lines to replace, from 1. With none, the text goes at the end of the file.
    lines: range
    # Empty to remove the lines.
    text: str

    def __str__(self) -> str:
        if not self.lines:
            return f"add to {self.path}: {self.text}"
        first, last = self.lines[0], self.lines[-1]
        which = f"line {first}" if first == last else f"lines {first}-{last}"
        return f"change {which} to: {self.text}" if self.text else f"remove {which}"


@dataclass(frozen=True)
class Finding:
    severity: Severity
    # `FILE:LINE`, a file or a server.
    place: str
    cause: str
    fix: str
    correction: Correction | None = None

    @property
    def is_fault(self) -> bool:
        return self.severity != Severity.NOTE

    def __str__(self) -> str:
        line = f"{self.place}: {self.severity}: {self.cause}. {self.fix}"
        return f"{line}\n    {self.correction}" if self.correction else line


def report(findings: Sequence[Finding]) -> str:
    """The findings, gravest first, and a verdict."""
    ordered = [str(finding) for severity in Severity for finding in findings if finding.severity == severity]
    faults = sum(finding.is_fault for finding in findings)
    verdict = f"{faults} to correct." if faults else "Nothing to correct."
    return "\n\n".join([*ordered, verdict])
