"""Reads Fifemon's condor-probe.cfg as people have it."""

import codecs
import configparser
import difflib
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import webencodings

from batchscope.schemas.errors import WrongUsage

log = logging.getLogger(__name__)

# Every key, as in Fifemon's example file, except that there is no tag and the meta namespace follows the other.
DEFAULTS = {
    "probe": {"interval": "240", "retries": "10", "delay": "30", "test": "false", "once": "false"},
    "graphite": {
        "enable": "true",
        "host": "localhost",
        "port": "2004",
        "namespace": "clusters.mypool",
        "meta_namespace": "probes.condor-{cluster}",
    },
    "influxdb": {"enable": "false", "host": "localhost", "port": "8086", "db": "test", "tags": ""},
    "condor": {
        "pool": "localhost",
        "post_pool_status": "true",
        "post_pool_slots": "true",
        "post_pool_glideins": "false",
        "post_pool_prio": "false",
        "post_pool_jobs": "false",
        "use_gsi_auth": "false",
        "x509_user_cert": "",
        "x509_user_key": "",
    },
}
_QUOTED = re.compile(r"""["“”](.*)["“”]|['\u2018\u2019](.*)['\u2018\u2019]""")
_INVISIBLE = re.compile("[\ufeff\u200b\x1a]")
_COMMENT = re.compile(r"\s[#;].*")
_KEY_OR_SECTION = re.compile(r"\[|\w+\s*=")
# What becomes of a byte that is not UTF-8. Replacing it would change a tag or a path in a file saved as Latin-1.
_AS_LATIN_1 = "batchscope.latin-1"


def _as_latin_1(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("latin-1"), error.end


codecs.register_error(_AS_LATIN_1, _as_latin_1)


class Ini:
    """Later files override earlier ones. A key that is missing or empty has its default."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._parser = configparser.ConfigParser(strict=False)
        self._files: dict[tuple[str, str], Path] = {}
        for path in paths:
            self._read(path)
        self._warn_of_unknown_keys()

    def text(self, section: str, key: str) -> str:
        try:
            value = self._parser.get(section, key, fallback="")
        except configparser.InterpolationSyntaxError:
            value = self._parser.get(section, key, raw=True)
        except configparser.InterpolationError:
            raise self.error(section, key, "its %(name)s leads to no value", "Define that name, or write %%.") from None
        value = " ".join(value.split("\n")).strip()
        if quoted := _QUOTED.fullmatch(value):
            value = (quoted[1] or quoted[2] or "").strip()
        return value or DEFAULTS[section][key]

    def flag(self, section: str, key: str) -> bool:
        text = self.text(section, key)
        value = self._parser.BOOLEAN_STATES.get(text.partition("#")[0].lower())
        if value is None:
            raise self.error(section, key, f"{text!r} is neither true nor false", "Write one of the two.")
        return value

    def number(self, section: str, key: str, lowest: int, highest: int) -> int:
        text = self.text(section, key)
        found = re.fullmatch(r"\+?([0-9]{1,9})(?:\.0)?(?:#.*)?", text)
        if not found or not lowest <= int(found[1]) <= highest:
            cause = f"{text!r} is not a whole number from {lowest} to {highest}"
            raise self.error(section, key, cause, f"Write one such as {DEFAULTS[section][key]}.")
        return int(found[1])

    def pairs(self, section: str, key: str) -> dict[str, str]:
        pairs = {}
        for item in filter(str.strip, self.text(section, key).split(",")):
            name, colon, value = map(str.strip, item.partition(":"))
            if not (name and colon):
                raise self.error(section, key, f"{item.strip()!r} is not KEY:VALUE", "Write them as in a:1,b:2.")
            pairs[name] = value
        return pairs

    def place(self, section: str, key: str) -> str:
        path = self._files.get((section, key))
        return f"{path}, [{section}] {key}" if path else f"[{section}] {key}"

    def error(self, section: str, key: str, cause: str, fix: str) -> WrongUsage:
        return WrongUsage(self.place(section, key), cause, fix)

    def _read(self, path: Path) -> None:
        lines = [_tidied(line) for line in _text_of(path).splitlines()]
        # [DEFAULT] is an ordinary section here, so that each key is listed only where it was written.
        alone = configparser.RawConfigParser(strict=False, default_section="")
        try:
            alone.read_file(lines)
        except configparser.MissingSectionHeaderError as error:
            fix = "Give Fifemon's condor-probe.cfg, which starts with a section such as [probe]."
            raise WrongUsage(f"{path}, line {error.lineno}", "it is in no [section]", fix) from None
        except configparser.ParsingError as error:
            fix = "Correct it, or start it with #."
            raise WrongUsage(f"{path}, line {error.errors[0][0]}", "it is not KEY = VALUE", fix) from None
        if alone.has_section("aws"):
            raise WrongUsage(path, "it is for Fifemon's AWS probe, which is not replaced", "Give condor-probe.cfg.")
        self._parser.read_file(lines)
        self._files |= {(section, key): path for section in alone.sections() for key in alone[section]}
        if not self._files:
            raise WrongUsage(path, "it sets nothing", "Give Fifemon's condor-probe.cfg.")

    def _warn_of_unknown_keys(self) -> None:
        known = [f"[{section}] {key}" for section, keys in DEFAULTS.items() for key in keys]
        for section, key in self._files:
            if section != self._parser.default_section and key not in DEFAULTS.get(section, ()):
                close = difflib.get_close_matches(f"[{section}] {key}", known, n=1, cutoff=0.8)
                fix = f"Did you mean {close[0]}?" if close else "docs/fifemon.md lists the keys."
                log.warning("%s: this key is unknown, and has no effect. %s", self.place(section, key), fix)


def _text_of(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise WrongUsage(path, f"cannot read it ({error.strerror})", "Check the path and its permissions.") from error
    text: str = webencodings.decode(content, "utf-8", _AS_LATIN_1)[0]
    return text


def _tidied(line: str) -> str:
    line = _COMMENT.sub("", _INVISIBLE.sub("", line))
    bare = line.strip()
    if section := re.fullmatch(r"\[(.*)\]", bare):
        name = section[1].strip()
        return f"[{name if name == configparser.DEFAULTSECT else name.lower()}]"
    # An indented key would be taken for more of the value above it.
    return bare if _KEY_OR_SECTION.match(bare) else line
