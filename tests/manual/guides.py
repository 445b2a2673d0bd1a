"""Follows a guide as a reader does: it saves the files, types the commands, and compares what they print."""

import os
import re
import sys
from pathlib import Path

from tests.support.processes import Service, eventually

ROOT = Path(__file__).parents[2]
# These go on, as in a terminal of their own.
SERVICE = re.compile(r"--serve|--send|^batchscope (process|consume)")


def blocks(page, *kinds):
    found = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text())
    return [(kind, text) for kind, text in found if kind in kinds]


def pattern(line):
    """`...` is any text. Numbers and the widths of columns may differ."""
    parts = (re.sub(r"\d+(?:(?:,|\\\.)\d+)*", r"[\\d,.]+", re.escape(part)) for part in line.strip().split("..."))
    return re.sub(r"(\\ )+", " +", ".*".join(parts))


class Reader:
    def __init__(self, folder):
        self._folder, self._services, self._typed = folder, {}, 0
        self.env = {"PATH": os.environ["PATH"], "BATCHSCOPE_SERVE_PORT": "0"}
        (folder / "examples").symlink_to(ROOT / "examples")

    def follow(self, name, own=()):
        """`own` has what this site has in place of the guide's examples."""
        for kind, text in blocks(ROOT / "docs" / name, "toml", "ini", "console"):
            for example, value in dict(own).items():
                text = text.replace(example, str(value))
            if kind != "console":
                with (self._folder / re.match(r"# (\S+)", text)[1]).open("a") as file:
                    file.write(text)
                continue
            for command, output in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", text):
                self._type(command, output.splitlines())

    def close(self):
        for service in self._services.values():
            service.kill()

    def _type(self, command, expected):
        if exported := re.fullmatch(r"export (\w+)=(\S+)", command):
            self.env[exported[1]] = exported[2]
        elif SERVICE.search(command):
            if earlier := self._services.pop(name := command.split()[1], None):
                earlier.stop()
            self._services[name] = service = self._start(command)
            eventually(lambda: _compare(command, service.log, expected), 60)
        else:
            # What it asks about may still be on its way through a service.
            eventually(lambda: self._run(command, expected), 60 if self._services else 0)

    def _run(self, command, expected):
        started = self._start(command)
        assert started.process.wait(120) == 0, started.log
        _compare(command, started.log, expected)

    def _start(self, command):
        self._typed += 1
        env = self.env | {"PATH": f"{Path(sys.executable).parent}:{self.env['PATH']}"}
        shell = ["bash", "-c", f'cd "$0" && exec {command}']
        return Service([self._folder], env, self._folder / f"output-{self._typed}", shell)


def _compare(command, printed, expected):
    for line in expected:
        assert re.search(pattern(line), printed), f"`{command}` does not print `{line}`:\n{printed[:5000]}"
