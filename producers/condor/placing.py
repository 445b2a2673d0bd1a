"""Tells what kind of ad this is, and gives it its header and its place in a poll."""

from batchscope.producers.condor import headers, spool
from batchscope.producers.condor.classads import ClassAd
from batchscope.schemas.ads import ACCOUNTS, DAEMONS, JOBS, SLOTS

UNDATED = "queued jobs without a ServerTime in Unix seconds"
INCOMPLETE = "ads without MyType, an id or a time in Unix seconds"


def place(ad: ClassAd, rules: headers.Rules) -> spool.Placed | str:
    """The ad with its section and daemon, or else the name of its kind, in the plural."""
    kind = ad.text("mytype")
    if kind in ("Job", None) and ad.integer("clusterid") is not None and ad.integer("procid") is not None:
        reported_at = ad.time("servertime")
        if reported_at is None:
            return UNDATED
        schedd = (ad.text("globaljobid") or "").partition("#")[0] or "unknown"
        return JOBS, schedd, headers.job(ad, schedd, reported_at, rules)
    # condor_userprio writes no MyType.
    if kind is None and ad.number("priorityfactor") is not None:
        kind = "Accounting"
    return of_collector(ad, kind, "", rules)


def of_collector(ad: ClassAd, kind: str | None, collector: str, rules: headers.Rules) -> spool.Placed | str:
    if kind not in ("Machine", "Slot", "Accounting", *headers.DAEMON_TYPES):
        return INCOMPLETE if kind in ("Job", None) else f"{kind} ads"
    name, reported_at = ad.text("name"), headers.slot_time(ad) or ad.time("lastupdate")
    if not (name and reported_at):
        return INCOMPLETE
    if kind in headers.DAEMON_TYPES:
        return DAEMONS, collector, headers.daemon(ad, headers.DAEMON_TYPES[kind], name, reported_at)
    if kind == "Accounting":
        return ACCOUNTS, collector, headers.account(ad, name, reported_at)
    return SLOTS, collector, headers.slot(ad, name, reported_at, rules)
