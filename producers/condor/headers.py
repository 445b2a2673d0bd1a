"""Turns a ClassAd into its record: a header of evaluated fields, beside the whole ad as JSON."""

from typing import TYPE_CHECKING, Self

import msgspec

from batchscope.processors.jobs import condor_ad
from batchscope.producers.condor import counters
from batchscope.producers.condor.classads import Attributes, ClassAd
from batchscope.schemas import ad_json
from batchscope.schemas.ads import JOBS, MAX_NAME_LENGTH, SLOTS, AccountAd, DaemonAd, JobAd, SlotAd
from batchscope.schemas.counters import SiteCounter
from batchscope.schemas.history import HistoryAd

if TYPE_CHECKING:
    from batchscope.runtime.settings.condor import CondorSettings

KIB = 1024
MIB = 1024 * KIB
# So that any ad fits a message.
MAX_AD_BYTES = 500_000
OMITTED_COUNT = "BatchscopeOmittedAttributes"

# Of the items in one list, and of a daemon's numbers.
MAX_ITEMS = 200
MAX_NUMBERS = 2000

IDLE, RUNNING = 1, 2
SCHEDULER_UNIVERSE = 7
HOME_MODELS = {"DEDICATED", "OPPORTUNISTIC"}
DAEMON_TYPES = {"Scheduler": "schedd", "Collector": "collector", "Negotiator": "negotiator"}

_TOTALS = (
    "TotalSlotCpus TotalSlotGPUs TotalSlotMemory TotalSlotDisk TotalCpus TotalGPUs TotalMemory TotalDisk TotalLoadAvg"
    " TotalCondorLoadAvg"
)
_ACCOUNT_NUMBERS = (
    "Priority PriorityFactor ResourcesUsed WeightedResourcesUsed AccumulatedUsage WeightedAccumulatedUsage"
    " ConfigQuota EffectiveQuota SubtreeQuota Requested"
)
# What the metrics need of an ad. A daemon adds the attributes that these refer to.
NEEDED = {
    JOBS: (
        "JobStatus JobUniverse Owner User AccountingGroup AcctGroupUser QDate EnteredCurrentStatus JobCurrentStartDate"
        " RequestCpus RequestGPUs RequestMemory RequestDisk RemoteUserCpu RemoteSysCpu ResidentSetSize_RAW"
        " ResidentSetSize DiskUsage_RAW DiskUsage HoldReasonCode MATCH_GLIDEIN_Site MATCH_EXP_JOBGLIDEIN_ResourceName"
        " DESIRED_Sites DESIRED_usage_model DAG_NodesTotal Cmd ServerTime RoutedToJobId"
        # A job that has never run has none of these, so they cost little.
        " CpusProvisioned MachineAttrCpus0 MATCH_EXP_JOB_GLIDEIN_Cpus AllRemoteHosts"
    ),
    SLOTS: (
        "Name Machine SlotType State Activity RemoteOwner RemoteGroup AccountingGroup Cpus GPUs Memory Disk LoadAvg"
        " SlotWeight IS_GLIDEIN GLIDEIN_Site GLIDEIN_Resource_Name GLIDEIN_ResourceName DaemonStartTime LastHeardFrom"
        f" MyCurrentTime {_TOTALS}"
    ),
}


class Rules(msgspec.Struct, frozen=True):
    """The settings that shape a header. Unlike the rest, they hold no secret and can go on a command line."""

    counters: tuple[SiteCounter, ...] = ()
    sites_by_resource: tuple[str, ...] = ()
    home_site: str | None = None

    @classmethod
    def of(cls, settings: "CondorSettings") -> Self:
        return cls(settings.counters, settings.sites_by_resource, settings.home_site)


NO_RULES = Rules()


def job(ad: ClassAd, schedd: str, reported_at: int, rules: Rules = NO_RULES) -> JobAd:
    status = ad.integer("jobstatus")
    desired_sites, usage_model = _wishes(ad, rules.home_site) if status == IDLE else ((), None)
    header = JobAd(
        id=f"{ad.integer('clusterid')}.{ad.integer('procid')}@{schedd}",
        reported_at=reported_at,
        status=status,
        status_since=ad.time("enteredcurrentstatus"),
        cpu_user_seconds=ad.number("remoteusercpu"),
        cpu_system_seconds=ad.number("remotesyscpu"),
        hold_code=ad.integer("holdreasoncode"),
        desired_sites=desired_sites,
        usage_model=usage_model,
        counters=counters.of_ad(ad, JOBS, rules.counters),
        classad=as_json(ad.attributes),
    )
    describe_job(header, ad, rules)
    header.is_dag = header.universe == SCHEDULER_UNIVERSE and _is_dagman(ad)
    if status == RUNNING or "RoutedToJobId" in ad.attributes:
        details = details_of(ad)
        header.is_mirror = condor_ad.is_mirror(details)
        header.cores = condor_ad.given(header, details).cores if status == RUNNING else None
    return header


def details_of(ad: ClassAd) -> condor_ad.Details:
    return msgspec.convert(ad.attributes, condor_ad.Details)


def describe_job(header: JobAd | HistoryAd, ad: ClassAd, rules: Rules) -> None:
    """Fill in the fields that a job has both in the queue and in the history."""
    header.universe = ad.integer("jobuniverse")
    header.user = user = ad.text("owner") or _without_domain(ad.text("user"))
    header.group, _ = _split_account(ad.text("accountinggroup"), ad.text("acctgroupuser") or user)
    header.site = ad.text("match_glidein_site")
    if header.site in rules.sites_by_resource:
        header.site = ad.text("match_exp_jobglidein_resourcename") or header.site
    header.submitted_at = ad.time("qdate")
    header.started_at = ad.time("jobcurrentstartdate")
    header.starts = ad.integer("numjobstarts")
    header.request_cpus = ad.number("requestcpus")
    header.request_gpus = ad.number("requestgpus")
    header.request_memory_bytes = ad.number("requestmemory", MIB)
    header.request_disk_bytes = ad.number("requestdisk", KIB)
    header.memory_bytes = _unrounded(ad, "residentsetsize_raw", "residentsetsize")
    header.disk_bytes = _unrounded(ad, "diskusage_raw", "diskusage")


def slot(ad: ClassAd, name: str, reported_at: int, rules: Rules = NO_RULES) -> SlotAd:
    owner = _without_domain(ad.text("remoteowner"))
    group, user = _split_account(_without_domain(ad.text("accountinggroup")), owner)
    negotiated_as = ad.text("remotegroup")
    if not group and negotiated_as and negotiated_as != "<none>":
        group = negotiated_as.removeprefix("group_")
    is_glidein = ad.value("is_glidein") is True
    resource = ad.text("glidein_resource_name") or ad.text("glidein_resourcename")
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
        load=ad.number("loadavg"),
        weight=ad.number("slotweight"),
        totals=_numbers(ad, _TOTALS) if ad.text("slottype") == "Partitionable" else {},
        glidein_site=(ad.text("glidein_site") or "Unknown") if is_glidein else None,
        glidein_resource=(resource or "Unknown") if is_glidein else None,
        started_at=ad.time("daemonstarttime"),
        counters=counters.of_ad(ad, SLOTS, rules.counters),
        classad=as_json(ad.attributes),
    )


def daemon(ad: ClassAd, kind: str, name: str, reported_at: int) -> DaemonAd:
    numbers = [
        (attribute, float(value))
        for attribute, value in ad.attributes.items()
        if type(value) in (int, float) and abs(value) < 1e300 and len(attribute) <= MAX_NAME_LENGTH
    ]
    return DaemonAd(
        id=f"{kind}/{name}",
        reported_at=reported_at,
        type=kind,
        name=name,
        numbers=dict(numbers[:MAX_NUMBERS]),
        classad=as_json(ad.attributes),
    )


def account(ad: ClassAd, name: str, reported_at: int) -> AccountAd:
    group: str | None
    user = domain = None
    if ad.value("isaccountinggroup") is True:
        group = None if name == "<none>" else name.removeprefix("group_")
    else:
        submitter, _, domain = name.rpartition("@") if "@" in name else (name, "", "")
        negotiated_as = ad.text("accountinggroup")
        if negotiated_as and submitter.lower().startswith(f"{negotiated_as.lower()}."):
            user = submitter[len(negotiated_as) + 1 :]
        elif negotiated_as == "<none>" and not submitter.startswith("group_"):
            user = submitter
        group, user = _split_account(submitter, user or (None if "." in submitter else submitter))
        user = user or "unknown"
    return AccountAd(
        id=name,
        reported_at=reported_at,
        domain=domain or None,
        group=group,
        user=user,
        numbers=_numbers(ad, _ACCOUNT_NUMBERS),
        classad=as_json(ad.attributes),
    )


def slot_time(ad: ClassAd) -> int | None:
    # The collector's clock comes first: one wrong clock among thousands of machines must not date the poll.
    return ad.time("lastheardfrom") or ad.time("mycurrenttime")


def _numbers(ad: ClassAd, names: str) -> dict[str, float]:
    return {name: value for name in names.split() if (value := ad.number(name.lower())) is not None}


def _unrounded(ad: ClassAd, measured_name: str, rounded_name: str) -> float | None:
    """A schedd rounds sizes up, and keeps the measured one beside them."""
    measured = ad.number(measured_name, KIB)
    return ad.number(rounded_name, KIB) if measured is None else measured


def _is_dagman(ad: ClassAd) -> bool:
    return "condor_dagman" in (ad.text("cmd") or "") or ad.integer("dag_nodestotal") is not None


def _wishes(ad: ClassAd, home_site: str | None) -> tuple[tuple[str, ...], str | None]:
    """The sites and the usage model that an idle job waits for."""
    models = set(ad.items("desired_usage_model"))
    if not models:
        return (), None
    sites = tuple(dict.fromkeys(ad.items("desired_sites")))
    if sites and home_site and home_site not in sites:
        models -= HOME_MODELS
    return sites[:MAX_ITEMS], "_".join(sorted(models))[:MAX_NAME_LENGTH] or "impossible"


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


def as_json(attributes: Attributes) -> str:
    encoded = ad_json.encode(attributes)
    if len(encoded) > MAX_AD_BYTES:
        encoded = ad_json.encode(_without_largest(attributes))
    return encoded.decode()


def _without_largest(attributes: Attributes) -> Attributes:
    sizes = {name: len(ad_json.encode({name: value})) for name, value in attributes.items()}
    kept, room = {}, MAX_AD_BYTES - 100
    for name in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[name]
        if room < 0:
            break
        kept[name] = attributes[name]
    return {**kept, OMITTED_COUNT: len(attributes) - len(kept)}
