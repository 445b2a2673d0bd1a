"""The process that makes one query of a daemon. The answer goes to stdout, and a failure's cause to stderr."""

import gc
import itertools
import json
import math
import os
import re
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import classad2
import htcondor2
import msgspec

from batchscope.producers.condor import counters, factories, headers, placing, spool
from batchscope.producers.condor.classads import ClassAd
from batchscope.producers.condor.job_sets import Headers
from batchscope.producers.condor.queries import Location, Query
from batchscope.producers.condor.secrets import without_secrets
from batchscope.schemas.ads import ACCOUNTS, DAEMONS, JOB_SETS, JOBS, MAX_NAME_LENGTH, SLOTS, JobAd

# The bindings hold a whole answer in memory, at about 11 kB a job.
PAGE_JOBS = 20_000
PAGE_PROJECTED_JOBS = 60_000
PAGE_SLOTS = 5_000
# It differs in every job, and only its presence matters.
_ROUTED_TO = re.compile(r'("RoutedToJobId": ?)"[0-9.]+"')
_ESCAPED_BYTES = re.compile(r"\\\\|((?:\\[23][0-7]{2})+)")


def schedds(query: Query) -> list[Location]:
    found = htcondor2.Collector(query.address).locateAll(htcondor2.DaemonType.Schedd)
    return [
        Location(ad["Name"][:MAX_NAME_LENGTH], ad["MyAddress"], ad.get("CondorVersion", ""))
        for ad in found
        if "Name" in ad and "MyAddress" in ad
    ]


def jobs(query: Query, page_jobs: int = PAGE_JOBS) -> Iterator[spool.Placed]:
    for page in _pages_of_jobs(query, "true", [], page_jobs):
        for found in page:
            ad = plain(found, query)
            yield JOBS, query.daemon, headers.job(ad, query.daemon, ad.time("servertime") or 0, query.rules)
        page.clear()
    # After the jobs, so that one that is made meanwhile does not come twice.
    yield from ((JOBS, query.daemon, job) for job in _unmade_jobs(query))


def job_sets(query: Query) -> Iterator[spool.Placed]:
    """Without their ids, most jobs of a cluster are alike, and one header is made for them all."""
    constraint = "JobStatus == 2" if query.only_running else "true"
    numbers, made = itertools.count(), Headers(query.daemon, query.rules, query.secret_attributes)
    for page in _pages_of_jobs(query, constraint, _needed(JOBS, query), PAGE_PROJECTED_JOBS):
        alike: Counter[str] = Counter()
        for text, count in Counter(map(_as_json, page)).items():
            alike[_ROUTED_TO.sub(r'\1""', text) if "RoutedToJobId" in text else text] += count
        page.clear()
        for text, count in alike.items():
            job = made.of(_loaded(text))
            job.id, job.count = f"set{next(numbers)}@{query.daemon}", count
            yield JOB_SETS, query.daemon, job
    for job in () if query.only_running else _unmade_jobs(query):
        job.id, job.classad = f"set{next(numbers)}@{query.daemon}", "{}"
        yield JOB_SETS, query.daemon, job


def _unmade_jobs(query: Query) -> Iterator[JobAd]:
    for found in _schedd(query).query(factories.CONSTRAINT, opts=htcondor2.QueryOpts.IncludeClusterAd):
        ad = plain(found, query)
        if job := factories.unmade(ad, query.daemon, ad.time("servertime") or 0, query.rules):
            yield job


def _schedd(query: Query) -> Any:
    return htcondor2.Schedd(classad2.ClassAd({"MyAddress": query.address, "CondorVersion": query.version}))


def _pages_of_jobs(query: Query, constraint: str, projection: list[str], page_jobs: int) -> Iterator[list[Any]]:
    schedd = _schedd(query)
    (summary,) = schedd.query(constraint, opts=htcondor2.QueryOpts.SummaryOnly)
    pages = summary["Jobs"] // page_jobs + 1
    for page in range(pages):
        # A schedd has no cursor. This puts each job on exactly one page, however the queue changes meanwhile.
        yield schedd.query(f"{constraint} && (ClusterId + ProcId) % {pages} == {page}", projection)


def slots(query: Query, page_slots: int = PAGE_SLOTS) -> Iterator[spool.Placed]:
    """Pages are ranges of names that leave none out, so a slot that appears meanwhile has its page too."""
    collector = htcondor2.Collector(query.address)
    listed = (plain(found, query).text("name") for found in collector.query(htcondor2.AdType.Startd, "true", ["Name"]))
    # Python and HTCondor order these alike.
    names = sorted({name for name in listed if name and name.isascii()})
    bounds = [classad2.quote(name) for name in names[page_slots::page_slots]]
    starts = ["true", *(f"strcmp(Name, {bound}) >= 0" for bound in bounds)]
    ends = [*(f"strcmp(Name, {bound}) < 0" for bound in bounds), "true"]
    projection = [] if query.whole_ads else _needed(SLOTS, query)
    for start, end in zip(starts, ends, strict=True):
        yield from _placed(collector.query(htcondor2.AdType.Startd, f"{start} && {end}", projection), "Machine", query)


def daemons(query: Query) -> Iterator[spool.Placed]:
    collector, types = htcondor2.Collector(query.address), htcondor2.AdType
    ad_types = {"Scheduler": types.Schedd, "Collector": types.Collector, "Negotiator": types.Negotiator}
    for kind, ad_type in ad_types.items():
        yield from _placed(collector.query(ad_type), kind, query)


def accounts(query: Query) -> Iterator[spool.Placed]:
    found = htcondor2.Collector(query.address).query(htcondor2.AdType.Any, 'MyType == "Accounting"')
    return _placed(found, "Accounting", query)


def _placed(answer: list[Any], kind: str, query: Query) -> Iterator[spool.Placed]:
    ids = set()
    for found in answer:
        placed = placing.of_collector(plain(found, query), kind, query.daemon, query.rules)
        # A daemon that comes back at another address is listed twice for a while.
        if not isinstance(placed, str) and placed[2].id not in ids:
            ids.add(placed[2].id)
            yield placed


def _needed(section: str, query: Query) -> list[str]:
    return [*headers.NEEDED[section].split(), *counters.attributes(section, query.rules.counters)]


def plain(found: Any, query: Query) -> ClassAd:
    return ClassAd(without_secrets(_loaded(_as_json(found)), query.secret_attributes))


def _as_json(found: Any) -> str:
    try:
        return str(found.printJson())
    except UnicodeDecodeError:
        # A user can submit bytes that are not UTF-8. Only repr survives them, as octal escapes.
        return str(classad2.ClassAd(_ESCAPED_BYTES.sub(_decoded, repr(found))).printJson())


def _loaded(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return json.loads(text, strict=False)


def _decoded(escapes: re.Match[str]) -> str:
    if not escapes[1]:
        return escapes[0]
    return bytes(int(octal, 8) for octal in escapes[1].split("\\")[1:]).decode(errors="replace")


def _removed_security() -> str:
    """HTCondor passes over a method that it no longer has, and then only says that communication failed."""
    for level in ("CLIENT", "READ", "DEFAULT"):
        setting = f"SEC_{level}_AUTHENTICATION_METHODS"
        if re.search(r"\bGSI\b", str(htcondor2.param.get(setting, "")), re.IGNORECASE):
            return f"{setting} names GSI, which HTCondor has removed; use IDTOKENS, or SSL for X.509 certificates. "
    return ""


_ADS: dict[str, Callable[[Query], Iterator[spool.Placed]]] = {
    JOBS: jobs,
    JOB_SETS: job_sets,
    SLOTS: slots,
    DAEMONS: daemons,
    ACCOUNTS: accounts,
}


def main() -> None:
    query = msgspec.json.decode(sys.argv[1], type=Query)
    # Ends a hung query whose parent was killed.
    signal.alarm(math.ceil(min(query.timeout_seconds, 86400)) + 1)
    # Ads make no cycles, and the process is short-lived.
    gc.disable()
    try:
        if query.subject == "schedds":
            sys.stdout.buffer.write(msgspec.json.encode(schedds(query)))
        else:
            spool.write(sys.stdout.buffer, _ADS[query.subject](query))
    except htcondor2.HTCondorException as error:
        sys.exit(_removed_security() + " ".join(str(error).split()))
    # Tearing the bindings down takes as long as a small query.
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
