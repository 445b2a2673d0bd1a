"""The keys that bear on profiling, and the mistakes in how they are written."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import NamedTuple

from batchscope.producers.slurm.config.parser import ConfFile, Line, Setting, settings_of
from batchscope.schemas.findings import Finding, Severity


class PluginKind(NamedTuple):
    """A key of slurm.conf that selects a plugin, as in `key=prefix/name`."""

    key: str
    prefix: str
    # The first is the one to suggest.
    names: tuple[str, ...]


PROFILE = PluginKind("AcctGatherProfileType", "acct_gather_profile", ("hdf5", "influxdb"))
TASKS = PluginKind("JobAcctGatherType", "jobacct_gather", ("linux", "cgroup"))
ENERGY = PluginKind(
    "AcctGatherEnergyType", "acct_gather_energy", ("rapl", "ipmi", "pm_counters", "gpu", "xcc", "ibmaem", "rsmi")
)
FILESYSTEM = PluginKind("AcctGatherFilesystemType", "acct_gather_filesystem", ("lustre",))
NETWORK = PluginKind("AcctGatherInterconnectType", "acct_gather_interconnect", ("sysfs", "ofed"))
PLUGIN_KINDS = (PROFILE, TASKS, ENERGY, FILESYSTEM, NETWORK)

FREQUENCY = "JobAcctGatherFrequency"
_SLURM_KEYS = (*(kind.key for kind in PLUGIN_KINDS), FREQUENCY, "PluginDir", "PlugStackConfig")
_FORMER_KEYS = {"acctgatherinfinibandtype": NETWORK.key}

_INFLUXDB = ("Host", "Database", "RTPolicy", "Default", "User", "Pass", "Timeout", "Frequency", "Flags", "ExtraTags")
_GATHER_KEYS = (
    "ProfileHDF5Dir",
    "ProfileHDF5Default",
    *(f"ProfileInfluxDB{name}" for name in _INFLUXDB),
    "SysfsInterfaces",
    "InfinibandOFEDPort",
)
# These have dozens of keys, which differ between releases.
_OPEN_FAMILIES = ("energyipmi", "energyxcc")
# Slurm knows a key of acct_gather.conf only while one of the plugins that own it is selected.
OWNERS: Mapping[str, tuple[PluginKind, tuple[str, ...]]] = {
    "profilehdf5": (PROFILE, ("hdf5",)),
    "profileinfluxdb": (PROFILE, ("influxdb",)),
    "energyipmi": (ENERGY, ("ipmi", "xcc")),
    "energyxcc": (ENERGY, ("xcc",)),
    "sysfs": (NETWORK, ("sysfs",)),
    "infinibandofed": (NETWORK, ("ofed",)),
}

DAEMONS_EXIT = "slurmctld and slurmd will not start"


@dataclass
class Settings:
    """A file's settings by key. A misspelt key counts as the one meant, so that one slip gives one finding."""

    file: ConfFile
    by_key: dict[str, Setting] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def get(self, key: str) -> Setting | None:
        return self.by_key.get(key.lower())

    def value(self, key: str) -> str:
        setting = self.get(key)
        return setting.value if setting else ""

    def place(self, key: str) -> str:
        setting = self.get(key)
        return setting.place if setting else str(self.file.path)

    def lacking(self, severity: Severity, place: str, cause: str, fix: str, key: str, value: str) -> Finding:
        """A finding that is cured by giving the key this value, in its own line if it has one."""
        if setting := self.get(key):
            return Finding(severity, setting.place, cause, fix, setting.with_value(value))
        if not self.file.complete:
            severity, cause = Severity.NOTE, f"unless a file that was not read has {key}, {cause}"
        return Finding(severity, place, cause, fix, self.file.addition(key, value))


def closest(word: str, known: Iterable[str], likeness: float = 0.8) -> str | None:
    """The known word that this one is, or is a slip for, ignoring case."""
    spellings = {each.lower(): each for each in known}
    matches = get_close_matches(word.lower(), spellings, n=1, cutoff=likeness)
    return spellings[matches[0]] if matches else None


def slurm_settings(file: ConfFile) -> Settings:
    """slurm.conf has hundreds of keys, so only those very like ours are judged."""
    settings = Settings(file)
    for line in file.lines:
        pairs, rest = settings_of(line)
        if pairs and pairs[0].key.lower() in ("nodename", "partitionname", "nodeset", "downnodes", "frontendname"):
            continue
        for setting in pairs:
            if setting.key.lower().startswith(tuple(OWNERS)):
                settings.findings.append(_misplaced(setting, "acct_gather.conf"))
            elif former := _FORMER_KEYS.get(setting.key.lower()):
                settings.by_key[former.lower()] = setting
            else:
                _keep(settings, setting, closest(setting.key, _SLURM_KEYS, 0.9) or setting.key)
        if rest and (not pairs or closest(pairs[-1].key, _SLURM_KEYS, 1)):
            _unparsed(settings, line, pairs, rest)
    return settings


def gather_settings(file: ConfFile) -> Settings:
    settings = Settings(file)
    for line in file.lines:
        pairs, rest = settings_of(line)
        for setting in pairs:
            if setting.key.lower().startswith(_OPEN_FAMILIES):
                _keep(settings, setting, setting.key)
            elif closest(setting.key, _SLURM_KEYS, 1):
                settings.findings.append(_misplaced(setting, "slurm.conf"))
            elif meant := closest(setting.key, _GATHER_KEYS, 0.85):
                _keep(settings, setting, meant)
            else:
                cause = f"{setting.key} is no key of acct_gather.conf, so {DAEMONS_EXIT}"
                settings.findings.append(Finding(Severity.ERROR, setting.place, cause, "Remove it.", setting.removed()))
        if rest:
            _unparsed(settings, line, pairs, rest)
    return settings


def _keep(settings: Settings, setting: Setting, meant: str) -> None:
    # As in Slurm, the last of several wins.
    settings.by_key[meant.lower()] = Setting(setting.line, meant, setting.value, setting.span)
    if meant.lower() != setting.key.lower():
        cause = f"Slurm has no key {setting.key}, so {DAEMONS_EXIT}"
        fix = f"The key is {meant}."
        settings.findings.append(Finding(Severity.ERROR, setting.place, cause, fix, setting.with_key(meant)))


def _misplaced(setting: Setting, home: str) -> Finding:
    cause = f"{setting.key} is in the wrong file, so {DAEMONS_EXIT}"
    return Finding(Severity.ERROR, setting.place, cause, f"Move it to {home}.", setting.removed())


def _unparsed(settings: Settings, line: Line, pairs: list[Setting], rest: str) -> None:
    parsed = line.text.removesuffix(rest).rstrip()
    if pairs and (parsed.endswith(",") or rest.startswith(",")):
        fix, corrected = "Write the list without spaces.", parsed + "".join(rest.split())
    else:
        fix, corrected = "Write Key=value, or start a comment with #.", parsed
    cause = "Slurm cannot parse this line"
    settings.findings.append(Finding(Severity.ERROR, line.place, cause, fix, line.changed_to(corrected)))
