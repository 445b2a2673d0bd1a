"""Settings come from flags, then BATCHSCOPE_* variables, then one TOML file. A setting has one name in all three."""

import difflib
import os
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_origin, get_type_hints

import msgspec

from batchscope.runtime.settings.condor import CondorSettings
from batchscope.runtime.settings.core import CoreSettings, KafkaSettings
from batchscope.runtime.settings.gpu import GpuSettings
from batchscope.runtime.settings.history import HistorySettings
from batchscope.runtime.settings.host import HostSettings
from batchscope.runtime.settings.influxdb import InfluxSettings
from batchscope.runtime.settings.kibana import KibanaSettings
from batchscope.runtime.settings.serve import ServeSettings
from batchscope.runtime.settings.sinks import SinkSettings
from batchscope.runtime.settings.slurm import SlurmSettings
from batchscope.runtime.settings.slurm_jobs import SlurmJobSettings
from batchscope.runtime.settings.slurm_live import SlurmLiveSettings
from batchscope.schemas.errors import WrongUsage

VARIABLE_PREFIX = "BATCHSCOPE_"
FILE_VARIABLE = "BATCHSCOPE_CONFIG"


@dataclass(frozen=True, kw_only=True)
class Settings(
    CoreSettings,
    KafkaSettings,
    SinkSettings,
    InfluxSettings,
    KibanaSettings,
    CondorSettings,
    GpuSettings,
    HistorySettings,
    HostSettings,
    ServeSettings,
    SlurmSettings,
    SlurmJobSettings,
    SlurmLiveSettings,
):
    pass


def load(config: Path | None = None, defaults: Mapping[str, Any] | None = None, /, **flags: object) -> Settings:
    """The settings in force. `defaults` are a command's own. A flag that is None was not given."""
    types = get_type_hints(Settings, include_extras=True)
    values = dict(defaults or {})
    for place, name, value in _given(config, flags):
        if name not in types:
            close = difflib.get_close_matches(name, types, n=1)
            fix = f"Did you mean {close[0]}?" if close else "Remove it; docs/settings.md lists the settings."
            raise WrongUsage(place, f"there is no setting {name}", fix)
        values[name] = _convert(place, value, types[name])
    return Settings(**values)


def _given(config: Path | None, flags: Mapping[str, object]) -> Iterator[tuple[str, str, object]]:
    """Place, name and value of everything that was set, the weakest first."""
    if path := config or os.environ.get(FILE_VARIABLE):
        for name, value in _read_file(Path(path)).items():
            yield f"{path}, {name}", name, value
    for variable, text in os.environ.items():
        if variable.startswith(VARIABLE_PREFIX) and variable != FILE_VARIABLE and text:
            yield variable, variable.removeprefix(VARIABLE_PREFIX).lower(), text
    for name, flag in flags.items():
        if flag is not None:
            yield f"the flag for {name}", name, flag


def _read_file(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        # Windows editors save with a byte-order mark, and PowerShell as UTF-16.
        return tomllib.loads(content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except OSError as error:
        raise WrongUsage(path, f"cannot read it ({error.strerror})", "Name a readable TOML file.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise WrongUsage(path, f"it is not valid TOML ({error})", "Correct that line, and save as UTF-8.") from error


def _convert(place: str, value: object, wanted: Any) -> Any:
    try:
        if isinstance(value, str) and get_origin(wanted) in (tuple, dict):
            is_json = value.lstrip().startswith(("[", "{"))
            value = msgspec.json.decode(value) if is_json else [item.strip() for item in value.split(",")]
        return msgspec.convert(value, wanted, strict=False, dec_hook=lambda _, path: Path(path).expanduser())
    except msgspec.DecodeError as error:
        raise WrongUsage(place, str(error), "Correct it; docs/settings.md describes each setting.") from error
