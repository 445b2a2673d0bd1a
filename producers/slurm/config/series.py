"""A series is recorded only with its plugin, an interval above zero, and its word in the profile list."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from batchscope.producers.slurm.config import keys
from batchscope.producers.slurm.config.keys import DAEMONS_EXIT, FREQUENCY, PluginKind, Settings, closest
from batchscope.producers.slurm.config.parser import Setting
from batchscope.producers.slurm.config.plugins import selected
from batchscope.schemas.findings import Finding, Severity


class Series(NamedTuple):
    # Its name in a profile list, and in JobAcctGatherFrequency.
    word: str
    frequency_word: str
    plugin: PluginKind


_TASK = Series("Task", "task", keys.TASKS)
_SERIES = (
    _TASK,
    Series("Energy", "energy", keys.ENERGY),
    Series("Lustre", "filesystem", keys.FILESYSTEM),
    Series("Network", "network", keys.NETWORK),
)
_WORDS = ("None", "All", *(series.word for series in _SERIES))
_OTHER_NAMES = {"Filesystem": "Lustre", "Interconnect": "Network", "Infiniband": "Network", "Power": "Energy"}
_DEFAULT_KEYS = {"hdf5": "ProfileHDF5Default", "influxdb": "ProfileInfluxDBDefault"}
_DEFAULT_SECONDS = 30


def check_series(slurm: Settings, gather: Settings, profile: str) -> Iterator[Finding]:
    if profile not in _DEFAULT_KEYS:
        return
    key = _DEFAULT_KEYS[profile]
    setting = gather.get(key)
    words = _meant(setting.value) if setting else ["None"]
    if setting:
        yield from _check_list(setting, words)
    if words == ["None"]:
        cause = "only jobs submitted with --profile=task (or all, energy, lustre, network) are profiled"
        if setting is None and profile == "influxdb":
            cause = f"from Slurm 26.05 on, {cause}; earlier releases profile every job"
        fix = "To profile every job, set a default."
        yield gather.lacking(Severity.NOTE, gather.place(key), cause, fix, key, "Task")

    # With None the jobs choose, so any series may be asked for.
    wanted = [series for series in _SERIES if series.word in words or words in (["None"], ["All"])]
    for series in _SERIES:
        kind = series.plugin
        if selected(slurm, kind):
            if setting and series not in wanted:
                cause = f"the {series.word} series is recorded only for jobs that ask for it with --profile"
                yield Finding(Severity.NOTE, setting.place, cause, f"To record it always, add {series.word} here.")
        elif series.word in words or (series is _TASK and series in wanted):
            cause = f"{kind.key} selects no plugin, so profiles silently lack the {series.word} series"
            fix = f"Select {' or '.join(kind.names[:3])}."
            place = setting.place if setting and series.word in words else slurm.place(keys.PROFILE.key)
            yield slurm.lacking(Severity.WARNING, place, cause, fix, kind.key, f"{kind.prefix}/{kind.names[0]}")
    sampled = [series for series in wanted if series is _TASK or series.word in words or selected(slurm, series.plugin)]
    yield from _check_frequency(slurm, sampled)


def _matches(text: str) -> list[str]:
    """Slurm looks for each word anywhere in the text, so `Tasks` works and unknown words pass unnoticed."""
    return [word for word in _WORDS if word.lower() in text.lower()]


def _meant(text: str) -> list[str]:
    words = []
    for part in text.split(","):
        near = closest(part, (*_WORDS, *_OTHER_NAMES), 0.75)
        words += _matches(part) or ([_OTHER_NAMES.get(near, near)] if near else [])
    if "All" in words:
        return ["All"]
    return list(dict.fromkeys(word for word in words if word != "None")) or ["None" if words else "Task"]


def _check_list(setting: Setting, meant: list[str]) -> Iterator[Finding]:
    matched = _matches(setting.value)
    unknown = [part for part in setting.value.split(",") if part and not _matches(part)]
    fix = "The words are Task, Energy, Lustre (for the Filesystem series), Network, All and None."
    if not matched:
        severity, cause = Severity.ERROR, f"{setting.key} cannot be '{setting.value}', so {DAEMONS_EXIT}"
    elif "None" in matched and meant != ["None"]:
        severity, cause = Severity.WARNING, "None silently overrides the rest of the list"
        fix = "Leave it out."
    elif unknown and "All" not in matched:
        severity, cause = Severity.WARNING, f"Slurm silently ignores {' and '.join(unknown)} in this list"
    else:
        return
    yield Finding(severity, setting.place, cause, fix, setting.with_value(",".join(meant)))


def _check_frequency(slurm: Settings, sampled: list[Series]) -> Iterator[Finding]:
    """All that is wrong with the line is one finding, so that there is one corrected line."""
    setting = slurm.get(FREQUENCY)
    # A bare number is the interval for tasks.
    text = re.sub(r"^(?=\d)", "task=", setting.value.lower() if setting else str(_DEFAULT_SECONDS))
    written = {word: seconds for word, _, seconds in (part.partition("=") for part in text.split(",") if part)}
    intervals = {_frequency_word(word): seconds for word, seconds in written.items()} | {
        word: seconds for word, seconds in written.items() if word == _frequency_word(word)
    }
    # The manual gives tasks a default of their own.
    if "task" not in intervals:
        written["task"] = str(_DEFAULT_SECONDS)
    silent = [series for series in sampled if not _is_positive(written.get(series.frequency_word, ""))]
    if silent:
        for series in silent:
            if not _is_positive(intervals.get(series.frequency_word, "")):
                intervals[series.frequency_word] = str(_DEFAULT_SECONDS)
        missing = " or ".join(f"{series.frequency_word}=" for series in silent)
        lost = " and ".join(series.word for series in silent)
        cause = f"{FREQUENCY} has no {missing} above 0, so profiles silently lack the {lost} series"
        value = ",".join(f"{word}={seconds}" for word, seconds in intervals.items() if seconds)
        place = slurm.place(silent[0].plugin.key)
        yield slurm.lacking(Severity.WARNING, place, cause, "Give the interval in seconds.", FREQUENCY, value)
    elif _TASK in sampled and (setting is None or "task" not in intervals):
        cause = f"no interval is set for tasks, and a step shorter than the default {_DEFAULT_SECONDS} s has no samples"
        fix = f"Put task=SECONDS in {FREQUENCY}, or submit short jobs with --acctg-freq=task=5."
        yield Finding(Severity.NOTE, slurm.place(FREQUENCY if setting else keys.TASKS.key), cause, fix)


def _frequency_word(word: str) -> str:
    meanings = {name: series.frequency_word for series in _SERIES for name in (series.word, series.frequency_word)}
    return meanings.get(closest(word, meanings, 0.75) or "", word)


def _is_positive(seconds: str) -> bool:
    return re.match(r"0*[1-9]", seconds) is not None
