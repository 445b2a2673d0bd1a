"""carbon-cache and graphite-web, with the storage rules that batchscope ships for sites."""

import re
import secrets
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import parse_qs, urlsplit

from deploy.local import cache, conda, process
from deploy.local.network import HOST, accepts, free_port, http_ok
from deploy.local.server import RestartableServer, write_lines

RULES = Path(__file__).parent.parent / "carbon"
# This Graphite release needs modules that Python 3.12 removed, and it imports cairo even to render JSON.
CONDA_SPECS = ("python 3.11.*", "cairo")
PACKAGES = ("carbon==1.1.10", "whisper==1.1.10", "graphite-web==1.1.10")
REPLAY_RETENTION = "1m:20y"
"""Keeps the minutes of old captures as they were sent. Files are sparse, so the length costs no disk space."""

WEB_SETTINGS = """\
import inspect

# /functions, which Grafana's query editor reads, calls two functions that Python 3.11 removed.
inspect.getargspec = inspect.getfullargspec
inspect.formatargspec = lambda *args, **kwargs: "(...)"

ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
TIME_ZONE = "UTC"
"""


@dataclass(frozen=True)
class GraphiteAddress:
    """Where a Graphite is. As text: `http://host:8080?pickle=2004&line=2003`, with carbon on the same host."""

    url: str
    host: str
    pickle_port: int
    line_port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = urlsplit(text)
        if not parts.hostname:
            raise ValueError(f"{text!r} is not of the form http://host:8080?pickle=2004&line=2003")
        ports = {name: int(values[-1]) for name, values in parse_qs(parts.query).items()}
        url = parts._replace(query="").geturl().rstrip("/")
        return cls(url, parts.hostname, ports.get("pickle", 2004), ports.get("line", 2003))


class Graphite(RestartableServer):
    """`config` is extra lines for carbon.conf's [cache] section. `retention` replaces that of every schema."""

    name = "graphite"

    def __init__(self, config: Sequence[str] = (), *, retention: str | None = None) -> None:
        super().__init__(config)
        self._retention = retention
        self._web_port = free_port()
        self._query_port = free_port()
        self.host = HOST
        self.pickle_port = free_port()
        self.line_port = free_port()
        self.url = f"http://{HOST}:{self._web_port}"

    def variables(self) -> dict[str, str]:
        return {
            "BATCHSCOPE_GRAPHITE": f"{self.host}:{self.pickle_port}",
            "TEST_GRAPHITE": f"{self.url}?pickle={self.pickle_port}&line={self.line_port}",
        }

    def _install(self) -> None:
        self._prefix = cache.provide("graphite", (CONDA_SPECS, PACKAGES), _download)
        self._venv = self._prefix / "venv"

    def _configure(self) -> None:
        conf = self.folder / "conf"
        lines = [
            f"LINE_RECEIVER_INTERFACE = {HOST}",
            f"LINE_RECEIVER_PORT = {self.line_port}",
            f"PICKLE_RECEIVER_INTERFACE = {HOST}",
            f"PICKLE_RECEIVER_PORT = {self.pickle_port}",
            f"CACHE_QUERY_INTERFACE = {HOST}",
            f"CACHE_QUERY_PORT = {self._query_port}",
            f"GRAPHITE_URL = {self.url}",
            # Over the create limit carbon drops new series without telling the sender.
            "MAX_CREATES_PER_MINUTE = inf",
            "MAX_UPDATES_PER_SECOND = inf",
            "WHISPER_SPARSE_CREATE = True",
            "WHISPER_FALLOCATE_CREATE = False",
            # Otherwise every new series is posted to the web app's tag database.
            "SKIP_TAGS_FOR_NONTAGGED = True",
            "LOG_UPDATES = False",
            "LOG_CREATES = False",
            *self._config,
        ]
        # carbon refuses a key that appears twice.
        by_key = {line.partition("=")[0].strip(): line for line in lines}
        write_lines(conf / "carbon.conf", "[cache]", *by_key.values())
        shutil.copy(RULES / "storage-aggregation.conf", conf)
        schemas = (RULES / "storage-schemas.conf").read_text()
        if self._retention:
            schemas = re.sub(r"(?m)^retentions *=.*", f"retentions = {self._retention}", schemas)
        write_lines(conf / "storage-schemas.conf", schemas)
        write_lines(
            self.folder / "web_settings.py",
            WEB_SETTINGS,
            f"SECRET_KEY = {secrets.token_hex()!r}",
            f"CARBONLINK_HOSTS = ['{HOST}:{self._query_port}']",
            f"STATIC_ROOT = {str(self._venv / 'webapp/content')!r}",
        )
        for name in ("whisper", "log/webapp"):
            (self.folder / "storage" / name).mkdir(parents=True)

    def _initialise(self) -> None:
        process.run(self._script("django-admin", "migrate", "--run-syncdb"), self._environment(), self.folder)

    def _launch(self) -> None:
        env = self._environment()
        self._spawn(self._script("django-admin", "runserver", "--noreload", f"{HOST}:{self._web_port}"), env)
        self._spawn(
            self._script("carbon-cache.py", f"--config={self.folder}/conf/carbon.conf", "--nodaemon", "start"), env
        )
        self._wait_until(lambda: all(map(accepts, (self.pickle_port, self.line_port, self._query_port))))
        self._wait_until(lambda: http_ok(self._web_port, "/render?target=none&format=json"))

    def _script(self, name: str, *arguments: str) -> process.Command:
        return [self._venv / "bin/python", self._venv / "bin" / name, *arguments]

    def _environment(self) -> dict[str, str]:
        return {
            "GRAPHITE_ROOT": str(self.folder),
            "GRAPHITE_CONF_DIR": str(self.folder / "conf"),
            "GRAPHITE_STORAGE_DIR": str(self.folder / "storage"),
            "GRAPHITE_SETTINGS_MODULE": "web_settings",
            "DJANGO_SETTINGS_MODULE": "graphite.settings",
            "PYTHONPATH": str(self.folder),
            "LD_LIBRARY_PATH": str(self._prefix / "lib"),
            "DYLD_FALLBACK_LIBRARY_PATH": str(self._prefix / "lib"),
        }


def _download(prefix: Path) -> None:
    conda.install(prefix, CONDA_SPECS)
    cache.run_step([prefix / "bin/python", "-m", "venv", prefix / "venv"])
    cache.run_step([prefix / "venv/bin/python", "-m", "pip", "install", "--quiet", *PACKAGES])
