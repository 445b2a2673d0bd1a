"""Turns a ClassAd into its record: a header of evaluated fields, beside the whole ad as JSON."""

import msgspec

from batchscope.producers.condor.classads import Attributes, ClassAd
from batchscope.schemas.ads import JobAd, SlotAd

KIB = 1024
MIB = 1024 * KIB
# So that any ad fits a message.
MAX_AD_BYTES = 500_000
OMITTED_COUNT = "BatchscopeOmittedAttributes"


def job(ad: ClassAd, schedd: str, reported_at: int) -> JobAd:
    user = ad.text("owner") or _without_domain(ad.text("user"))
    group, _ = _split_account(ad.text("accountinggroup"), ad.text("acctgroupuser") or user)
    return JobAd(
        id=f"{ad.integer('clusterid')}.{ad.integer('procid')}@{schedd}",
        reported_at=reported_at,
        status=ad.integer("jobstatus"),
        universe=ad.integer("jobuniverse"),
        user=user,
        group=group,
        submitted_at=ad.time("qdate"),
        status_since=ad.time("enteredcurrentstatus"),
        started_at=ad.time("jobcurrentstartdate"),
        request_cpus=ad.number("requestcpus"),
        request_gpus=ad.number("requestgpus"),
        request_memory_bytes=ad.number("requestmemory", MIB),
        request_disk_bytes=ad.number("requestdisk", KIB),
        classad=_as_json(ad.attributes),
    )


def slot(ad: ClassAd, name: str, reported_at: int) -> SlotAd:
    owner = _without_domain(ad.text("remoteowner"))
    group, user = _split_account(_without_domain(ad.text("accountinggroup")), owner)
    negotiated_as = ad.text("remotegroup")
    if not group and negotiated_as and negotiated_as != "<none>":
        group = negotiated_as.removeprefix("group_")
    return SlotAd(
        id=name,
        reported_at=reported_at,
        machine=ad.text("machine"),
        type=ad.text("slottype") or "Static",
        state=ad.text("state") or "Unknown",
        activity=ad.text("activity"),
        user=user,
        group=group,
        cpus=ad.number("cpus"),
        gpus=ad.number("gpus"),
        memory_bytes=ad.number("memory", MIB),
        disk_bytes=ad.number("disk", KIB),
        classad=_as_json(ad.attributes),
    )


def slot_time(ad: ClassAd) -> int | None:
    # The collector's clock comes first: one wrong clock among thousands of machines must not date the poll.
    return ad.time("lastheardfrom") or ad.time("mycurrenttime")


def _without_domain(name: str | None) -> str | None:
    return name.partition("@")[0] if name else None


def _split_account(account: str | None, user: str | None) -> tuple[str | None, str | None]:
    """The group and user of `group_cms.prod.carol`. Either may hold dots, so the likely user is tried first."""
    if not account or account == user:
        return None, user
    if user and account.endswith(f".{user}"):
        group = account.removesuffix(f".{user}")
    elif "." in account:
        group, _, user = account.rpartition(".")
    else:
        group = account
    return group.removeprefix("group_") or None, user


def _as_json(attributes: Attributes) -> str:
    encoded = msgspec.json.encode(attributes)
    if len(encoded) > MAX_AD_BYTES:
        encoded = msgspec.json.encode(_without_largest(attributes))
    return encoded.decode()


def _without_largest(attributes: Attributes) -> Attributes:
    sizes = {name: len(msgspec.json.encode({name: value})) for name, value in attributes.items()}
    kept, room = {}, MAX_AD_BYTES - 100
    for name in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[name]
        if room < 0:
            break
        kept[name] = attributes[name]
    return {**kept, OMITTED_COUNT: len(attributes) - len(kept)}
