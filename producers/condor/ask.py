"""The process that makes one query of a daemon. The answer goes to stdout, and a failure's cause to stderr."""

import json
import math
import re
import signal
import sys
from collections.abc import Iterator
from typing import Any

import classad2
import htcondor2
import msgspec

from batchscope.producers.condor import headers, spool
from batchscope.producers.condor.classads import ClassAd
from batchscope.producers.condor.queries import Location, Query
from batchscope.producers.condor.secrets import without_secrets
from batchscope.schemas.ads import JOBS, MAX_NAME_LENGTH, SLOTS

# The bindings hold a whole answer in memory, at about 11 kB a job.
PAGE_JOBS = 20_000
_ESCAPED_BYTES = re.compile(r"\\\\|((?:\\[23][0-7]{2})+)")


def schedds(query: Query) -> list[Location]:
    found = htcondor2.Collector(query.address).locateAll(htcondor2.DaemonType.Schedd)
    return [
        Location(ad["Name"][:MAX_NAME_LENGTH], ad["MyAddress"], ad.get("CondorVersion", ""))
        for ad in found
        if "Name" in ad and "MyAddress" in ad
    ]


def jobs(query: Query, page_jobs: int = PAGE_JOBS) -> Iterator[spool.Placed]:
    schedd = htcondor2.Schedd(classad2.ClassAd({"MyAddress": query.address, "CondorVersion": query.version}))
    (summary,) = schedd.query(opts=htcondor2.QueryOpts.SummaryOnly)
    pages = summary["Jobs"] // page_jobs + 1
    for page in range(pages):
        # A schedd has no cursor. This puts each job on exactly one page, however the queue changes meanwhile.
        for found in schedd.query(f"(ClusterId + ProcId) % {pages} == {page}"):
            ad = _plain(found, query)
            yield JOBS, query.daemon, headers.job(ad, query.daemon, ad.time("servertime") or 0)


def slots(query: Query) -> Iterator[spool.Placed]:
    names = set()
    for found in htcondor2.Collector(query.address).query(htcondor2.AdType.Startd):
        ad = _plain(found, query)
        # A startd that comes back at another address is listed twice for a while.
        if (name := ad.text("name")) and name not in names:
            names.add(name)
            yield SLOTS, query.daemon, headers.slot(ad, name, headers.slot_time(ad) or 0)


def _plain(found: Any, query: Query) -> ClassAd:
    try:
        attributes = msgspec.json.decode(found.printJson())
    except (UnicodeDecodeError, msgspec.DecodeError):
        # A user can submit bytes that are not UTF-8. Only repr survives them, as octal escapes.
        mended = classad2.ClassAd(_ESCAPED_BYTES.sub(_decoded, repr(found)))
        attributes = json.loads(mended.printJson(), strict=False)
    return ClassAd(without_secrets(attributes, query.secret_attributes))


def _decoded(escapes: re.Match[str]) -> str:
    if not escapes[1]:
        return escapes[0]
    return bytes(int(octal, 8) for octal in escapes[1].split("\\")[1:]).decode(errors="replace")


def main() -> None:
    query = msgspec.json.decode(sys.argv[1], type=Query)
    # Ends a hung query whose parent was killed.
    signal.alarm(math.ceil(min(query.timeout_seconds, 86400)) + 1)
    try:
        if query.subject == "schedds":
            sys.stdout.buffer.write(msgspec.json.encode(schedds(query)))
        else:
            spool.write(sys.stdout.buffer, jobs(query) if query.subject == JOBS else slots(query))
    except htcondor2.HTCondorException as error:
        sys.exit(" ".join(str(error).split()))


if __name__ == "__main__":
    main()
