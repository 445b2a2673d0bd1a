"""Parses the lines of one ad in the `-long` format, and leaves its secrets out as `without_secrets` does.

Secrets go here, and not in a second pass, because the few values that can hold one are set apart for parsing anyway.
A body is an ad's lines, each after a line break. It is in bytes, since one emoji would slow down all of a text.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import compress
from operator import ne

import msgspec

from batchscope.producers.condor.classads import Attributes
from batchscope.producers.condor.secrets import Patterns, cleaned, secrets_among, without_secrets
from batchscope.producers.condor.syntax import OLD
from batchscope.schemas import ad_json

# Any value but a plain number, truth value or ASCII string without ", \, = or :. Those are JSON as they stand.
_NOT_PLAIN = re.compile(rb' = (?![0-9.]{1,19}+$)(?!"[ !#-9;<>-\[\]-~]*+"$|false$|true$)(.*)', re.MULTILINE)
# Such as the transfer statistics, which differ in every job.
_FLAT_AD = re.compile(r"\[ (?:[A-Za-z_]\w* = [0-9]{1,19}; )*+[A-Za-z_]\w* = [0-9]{1,19} \]")
_CACHED_SOURCE_LENGTH = 2000


class Parsed(msgspec.Struct):
    # In the order of the lines, with the names of the secrets too.
    names: tuple[str, ...]
    attributes: Attributes
    # The first line that is not of the form `Name = value`, counted from 0. Such lines are passed over.
    bad_line: int | None = None


def parse(body: bytes, secrets: Patterns) -> Parsed:
    return _by_way_of_json(body, secrets) or _by_lines(body, secrets)


def as_change(lines: list[str], previous_lines: list[str], previous: Parsed, secrets: Patterns) -> Parsed | None:
    """A queue lists a cluster's jobs together, and they differ in a few values. None if the names differ too."""
    if not len(lines) == len(previous_lines) == len(previous.names):
        return None
    differs = list(map(ne, lines, previous_lines))
    changes = _by_way_of_json("\n".join(["", *compress(lines, differs)]).encode(), secrets)
    if not changes or changes.names != tuple(compress(previous.names, differs)):
        return None
    return Parsed(previous.names, previous.attributes | changes.attributes)


def _by_lines(body: bytes, secrets: Patterns) -> Parsed:
    found = [OLD.attribute(line) for line in body.decode(errors="replace").split("\n")[1:]]
    attributes = dict(filter(None, found))
    return Parsed(tuple(attributes), without_secrets(attributes, secrets), found.index(None) if None in found else None)


def _by_way_of_json(body: bytes, secrets: Patterns) -> Parsed | None:
    """The same as `_by_lines`, several times faster. None unless the lines are laid out as HTCondor does it."""
    pieces = _NOT_PLAIN.split(body)
    # What is passed on uncleaned must have no colon. Then even a garbled line cannot make a URL or a nested ad.
    if b":" in b"".join(pieces[::2]):
        return None
    cached_json = _cached_json(secrets)
    try:
        pieces[1::2] = [
            cached_json(source) if len(source) < _CACHED_SOURCE_LENGTH else _json(secrets, source)
            for source in pieces[1::2]
        ]
        pieces[0] = b'{"' + pieces[0][1:]
        pieces.append(b"}")
        # Replacing is fastest with the same length.
        attributes = ad_json.decode(b"".join(pieces).replace(b" = ", b'": ').replace(b"\n", b',"'))
    except (ValueError, RecursionError):
        return None
    names = tuple(attributes)
    if (secret_names := _secrets_if_all_are_names(names, secrets)) is None:
        return None
    for name in secret_names:
        del attributes[name]
    return Parsed(names, attributes)


@lru_cache(maxsize=512)
def _secrets_if_all_are_names(keys: tuple[str, ...], secrets: Patterns) -> list[str] | None:
    """Two questions in one, because looking up a hundred keys in the cache is what takes the time."""
    return secrets_among(keys, secrets) if "".join(keys).isidentifier() else None


@cache
def _cached_json(secrets: Patterns) -> Callable[[bytes], bytes]:
    """Most expressions repeat from one job to the next."""
    return lru_cache(maxsize=4096)(partial(_json, secrets))


def _json(secrets: Patterns, raw_source: bytes) -> bytes:
    """What follows a name in JSON, with no " = " left in it."""
    source = raw_source.decode(errors="replace")
    if _FLAT_AD.fullmatch(source) and not secrets_among(tuple(source.split()[1:-1:3]), secrets):
        return b'":{"%b}' % raw_source[2:-2].replace(b" = ", b'":').replace(b"; ", b',"')
    if not source.strip():
        raise ValueError("no value")
    return b'":' + msgspec.json.encode(cleaned(OLD.value(source.strip()), secrets)).replace(b"=", b"\\u003d")
