"""Headers of a queue's jobs for metrics alone. Most differ from the job before only in a few plain numbers."""

from itertools import compress
from operator import ne

from msgspec import structs

from batchscope.producers.condor import headers
from batchscope.producers.condor.classads import Attributes, ClassAd
from batchscope.producers.condor.headers import KIB, MIB, Rules
from batchscope.producers.condor.secrets import Patterns, without_secrets
from batchscope.schemas.ads import MAX_TIME, JobAd

# The attributes whose value goes into one field of a header and nowhere else: the field, and the unit of an amount.
_PLAIN: dict[str, tuple[str, int | None]] = {
    "ServerTime": ("reported_at", None),
    "QDate": ("submitted_at", None),
    "EnteredCurrentStatus": ("status_since", None),
    "JobCurrentStartDate": ("started_at", None),
    "RequestMemory": ("request_memory_bytes", MIB),
    "RequestDisk": ("request_disk_bytes", KIB),
    "RemoteUserCpu": ("cpu_user_seconds", 1),
    "RemoteSysCpu": ("cpu_system_seconds", 1),
    "ResidentSetSize_RAW": ("memory_bytes", KIB),
    "DiskUsage_RAW": ("disk_bytes", KIB),
}


class Headers:
    def __init__(self, schedd: str, rules: Rules, secrets: Patterns) -> None:
        self._schedd, self._rules, self._secrets = schedd, rules, secrets
        # The last ad that was evaluated, its header, and those of _PLAIN that can be replaced in that.
        self._model: Attributes = {}
        self._types: list[type] | None = None
        self._header = JobAd(id="", reported_at=0, classad="")
        self._free: dict[str, tuple[str, int | None]] = {}

    def of(self, attributes: Attributes) -> JobAd:
        """Without an id or an ad."""
        return self._as_change(attributes) or self._evaluated(attributes)

    def _as_change(self, attributes: Attributes) -> JobAd | None:
        model = self._model
        if [*attributes] != [*model]:
            return None
        header = structs.replace(self._header)
        values, before = attributes.values(), model.values()
        if [*map(type, values)] != self._types:
            return None
        for name, value in compress(attributes.items(), map(ne, values, before)):
            if name not in self._free:
                return None
            field, unit = self._free[name]
            if not (0 <= value < 2**63 if unit else 1 <= value < MAX_TIME):
                return None
            setattr(header, field, float(value * unit) if unit else int(value))
        return header

    def _evaluated(self, attributes: Attributes) -> JobAd:
        ad = ClassAd(without_secrets(attributes, self._secrets))
        header = headers.job(ad, self._schedd, ad.time("servertime") or 0, self._rules)
        header.id, header.classad = "", "{}"
        self._model, self._types, self._header = attributes, [*map(type, attributes.values())], header
        # A counter's expressions can refer to anything.
        numbers = (name for name, value in ad.attributes.items() if type(value) in (int, float) and name in _PLAIN)
        usable = (name for name in numbers if getattr(header, _PLAIN[name][0]) is not None and not self._rules.counters)
        self._free = {name: _PLAIN[name] for name in usable if name.lower() not in ad.referred}
        return structs.replace(header)
