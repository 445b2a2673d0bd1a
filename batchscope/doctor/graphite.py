"""Over its limit of new series a minute, carbon drops their points and tells the sender nothing."""

import http.client
import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

import msgspec

from batchscope.consumers.graphite.carbon import Carbon
from batchscope.runtime.addresses import parse_http
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BadInput, Unavailable
from batchscope.schemas.findings import Correction, Finding, Severity

LIMIT = "MAX_CREATES_PER_MINUTE"
COUNTER = "carbon.agents.*.droppedCreates"
TIMEOUT_SECONDS = 30


class _Series(msgspec.Struct):
    datapoints: list[tuple[float | None, int]]


def examine_receiver(settings: Settings, *, drops_are_checked: bool) -> Iterator[Finding]:
    with closing(Carbon(settings)) as carbon:
        carbon.send(())
        if carbon.seems_other_protocol():
            cause = f"it does not behave like carbon's {carbon.protocol} receiver, so points would be lost in silence"
            fix = "Name that receiver's port, or set graphite_protocol to the one that this port speaks."
            yield Finding(Severity.WARNING, f"Graphite at {settings.graphite}", cause, fix)
    if not drops_are_checked:
        cause = "whether carbon drops new series was not checked"
        yield Finding(Severity.NOTE, f"Graphite at {settings.graphite}", cause, "Add --graphite-web or --carbon-conf.")


def examine_counters(web: str) -> Iterator[Finding]:
    address = parse_http(web, "--graphite-web", 80)
    connect = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
    headers = {"Authorization": address.authorization} if address.authorization else {}
    # A day is read besides the week, since a week may come from a coarser archive that lacks the last minutes.
    counts: list[float] = []
    for since in ("-7d", "-23h"):
        target = f"{address.path}/render?{urlencode({'target': COUNTER, 'from': since, 'format': 'json'})}"
        fix = "Name Graphite's web app, as http://[USER:PASSWORD@]HOST:PORT."
        try:
            with closing(connect(address.server, timeout=TIMEOUT_SECONDS)) as connection:
                connection.request("GET", target, headers=headers)
                reply = connection.getresponse()
                found = msgspec.json.decode(reply.read(), type=list[_Series])
        except (OSError, http.client.HTTPException) as error:
            cause = f"cannot reach it ({getattr(error, 'strerror', None) or error})"
            raise Unavailable(address.url, cause, fix) from error
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Unavailable(address.url, f"it answered {reply.status}, and with no series", fix) from error
        counts += [value for series in found for value, _ in series.datapoints if value is not None]
    if not counts:
        yield Finding(Severity.NOTE, address.url, f"it has no {COUNTER}", "Check carbon with --carbon-conf instead.")
    elif max(counts) > 0:
        cause = f"carbon dropped the points of new series in the last week, up to {max(counts):.0f} at a time"
        fix = f"Set {LIMIT} = inf in carbon.conf, restart carbon, and run `batchscope refill graphite`."
        yield Finding(Severity.WARNING, address.url, cause, fix)


def examine_conf(path: Path) -> Iterator[Finding]:
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise BadInput(path, f"cannot read it ({error.strerror})", "Name carbon's carbon.conf.") from error
    if "[cache]" not in map(str.strip, lines):
        raise BadInput(path, "it has no [cache] section", "Name carbon's carbon.conf.")
    # With no such line there is no limit. It is the example file, which most sites start from, that sets one.
    in_cache = False
    for number, line in enumerate(map(str.strip, lines), 1):
        if line.startswith("["):
            in_cache = line.startswith(("[cache]", "[cache:"))
        name, _, value = map(str.strip, line.replace(":", "=", 1).partition("="))
        if in_cache and name.upper() == LIMIT and not _is_infinite(value):
            cause = f"carbon drops the points of new series beyond {value} a minute, and does not tell the sender"
            correction = Correction(path, range(number, number + 1), f"{LIMIT} = inf")
            yield Finding(Severity.WARNING, f"{path}:{number}", cause, "Lift the limit and restart carbon.", correction)


def _is_infinite(text: str) -> bool:
    try:
        return float(text) == math.inf
    except ValueError:
        return False
