"""Errors that a person can act on, named by what the caller should do."""

import difflib
from collections.abc import Sequence


class BatchscopeError(Exception):
    """Prints as one line: the place, the cause and the fix."""

    def __init__(self, place: object, cause: str, fix: str) -> None:
        super().__init__(place, cause, fix)
        self.place = str(place)
        self.cause = " ".join(cause.split()).rstrip(".")
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}. {self.fix}"


class BadInput(BatchscopeError):
    """Refuse this file or message, and go on with the rest."""


class UnknownFormat(BadInput):
    """It has a schema, a version or a name that this release lacks. If batchscope wrote it, wait for an upgrade."""


class UnknownName(str):
    """The fault of a record whose family, metric or section a later release may have."""


class Unavailable(BatchscopeError):
    """A server is down or busy. The same call can be made again."""


class WrongUsage(BatchscopeError):
    """A flag or setting is wrong. The command exits with status 2."""


class Forbidden(BatchscopeError):
    """Whoever asks may not see this."""


class NotFound(BatchscopeError):
    """The store has nothing of this name."""


def suggestion(typed: str, choices: Sequence[str]) -> str:
    """As the fix for a word that is not one of the choices."""
    guess = "".join(f"Did you mean {close}? " for close in difflib.get_close_matches(typed[:100].lower(), choices, 1))
    return f"{guess}Choose from {', '.join(choices)}." if choices else "Leave it out."
