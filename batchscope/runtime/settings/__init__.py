"""Settings come from flags, then BATCHSCOPE_* variables, then one TOML file. A setting has one name in all three.

The comment above each setting is its entry in docs/settings.md, which `./dev docs` writes.
"""

import difflib
import os
import time
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec
import webencodings

from batchscope.runtime.settings.alerts import AlertSettings
from batchscope.runtime.settings.condor import CondorSettings
from batchscope.runtime.settings.core import CoreSettings, KafkaSettings
from batchscope.runtime.settings.gpu import GpuSettings
from batchscope.runtime.settings.history import HistorySettings
from batchscope.runtime.settings.host import HostSettings
from batchscope.runtime.settings.influxdb import InfluxSettings
from batchscope.runtime.settings.kibana import KibanaSettings
from batchscope.runtime.settings.operating import OperatingSettings
from batchscope.runtime.settings.serve import ServeSettings
from batchscope.runtime.settings.sinks import SinkSettings
from batchscope.runtime.settings.slurm import SlurmSettings
from batchscope.runtime.settings.slurm_jobs import SlurmJobSettings
from batchscope.runtime.settings.slurm_live import SlurmLiveSettings
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.patterns import explained

VARIABLE_PREFIX = "BATCHSCOPE_"
FILE_VARIABLE = "BATCHSCOPE_CONFIG"
# NAME_file names a file that holds the value of NAME.
FROM_FILE = "_file"


@dataclass(frozen=True, kw_only=True)
class Settings(
    AlertSettings,
    CoreSettings,
    KafkaSettings,
    SinkSettings,
    InfluxSettings,
    KibanaSettings,
    CondorSettings,
    GpuSettings,
    HistorySettings,
    HostSettings,
    OperatingSettings,
    ServeSettings,
    SlurmSettings,
    SlurmJobSettings,
    SlurmLiveSettings,
):
    def now(self) -> float:
        """The clock by which a sample is from the future."""
        return time.time()


def load(config: Path | None = None, defaults: Mapping[str, Any] | None = None, /, **flags: object) -> Settings:
    """The settings in force. `defaults` are a command's own. A flag that is None was not given."""
    types = get_type_hints(Settings, include_extras=True)
    values = dict(defaults or {})
    for layer in _layers(config, flags):
        for name, (place, value) in layer.items():
            if name in types:
                values[name] = _convert(place, value, types[name])
            elif (stem := name.removesuffix(FROM_FILE)) not in types:
                raise _unknown(place, name, types)
            elif stem in layer:
                raise WrongUsage(place, f"{stem} is set as well", "Keep one of the two.")
            else:
                values[stem] = _convert(place, _read_value(place, stem, _convert(place, value, Path)), types[stem])
    return Settings(**values)


def _unknown(place: str, name: str, known: Iterable[str]) -> WrongUsage:
    suffix = FROM_FILE if name.endswith(FROM_FILE) else ""
    close = difflib.get_close_matches(name.removesuffix(suffix), known, n=1)
    fix = f"Did you mean {close[0]}{suffix}?" if close else "Remove it; docs/settings.md lists the settings."
    return WrongUsage(place, f"there is no setting {name}", fix)


def _read_value(place: str, name: str, path: Path) -> str:
    """No error names the path: a secret that was put there by mistake would be printed."""
    fix = f"Name a readable text file that holds only the value of {name}."
    try:
        text = _decode(path.read_bytes()).rstrip("\r\n")
    except OSError as error:
        raise WrongUsage(place, f"cannot read the file that it names ({error.strerror})", fix) from None
    except ValueError:
        raise WrongUsage(place, "the file that it names is not text", fix) from None
    if not text:
        # Taking it as unset could turn a password check off.
        raise WrongUsage(place, "the file that it names is empty", fix)
    return text


def _layers(config: Path | None, flags: Mapping[str, object]) -> Iterator[dict[str, tuple[str, object]]]:
    """By name, the place and value of everything that was set. The weakest layer comes first."""
    if path := config or os.environ.get(FILE_VARIABLE):
        yield {name: (f"{path}, {name}", value) for name, value in _read_file(Path(path)).items()}
    yield {
        variable.removeprefix(VARIABLE_PREFIX).lower(): (variable, text)
        for variable, text in os.environ.items()
        if variable.startswith(VARIABLE_PREFIX) and variable != FILE_VARIABLE and text
    }
    yield {name: (f"the flag for {name}", flag) for name, flag in flags.items() if flag is not None}


def _decode(content: bytes) -> str:
    # Windows editors save with a byte-order mark, and PowerShell as UTF-16.
    text: str = webencodings.decode(content, "utf-8", "strict")[0]
    return text


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_decode(path.read_bytes()))
    except OSError as error:
        raise WrongUsage(path, f"cannot read it ({error.strerror})", "Name a readable TOML file.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise WrongUsage(path, f"it is not valid TOML ({error})", "Correct that line, and save as UTF-8.") from error
    except (RecursionError, ValueError):
        raise WrongUsage(path, "a value is nested too deep or has too many digits", "Correct that value.") from None


def _convert(place: str, value: object, wanted: Any) -> Any:
    if wanted == Path | None and isinstance(value, str) and "-----BEGIN" in value:
        # It may be a private key, which an error about a missing file would print.
        fix = f"Give the path of the PEM file, in the setting without {FROM_FILE}."
        raise WrongUsage(place, "it gives PEM text where a path belongs", fix)
    bare = get_args(wanted)[0] if get_origin(wanted) is Annotated else wanted
    try:
        if isinstance(value, str) and get_origin(bare) in (tuple, dict):
            is_json = value.lstrip().startswith(("[", "{"))
            value = msgspec.json.decode(value) if is_json else [item.strip() for item in value.split(",")]
        return msgspec.convert(value, wanted, strict=False, dec_hook=lambda _, path: Path(path).expanduser())
    # A RuntimeError is JSON that is nested too deep, or the ~ of a user who does not exist.
    except (msgspec.DecodeError, RuntimeError, UnicodeError) as error:
        fix = "Correct it; docs/settings.md describes each setting."
        raise WrongUsage(place, explained(str(error)), fix) from error
