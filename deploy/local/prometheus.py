"""Prometheus and Alertmanager, from Debian's packages."""

import http.client
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from deploy.local import debian
from deploy.local.network import HOST, free_port
from deploy.local.server import RestartableServer, write_lines


class _Server(RestartableServer):
    def __init__(self, config: Sequence[str] = ()) -> None:
        super().__init__(config)
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"

    def _start(self, program: Path, *flags: str) -> None:
        common = [f"--config.file={self.folder}/config.yaml", f"--web.listen-address={HOST}:{self.port}"]
        self._spawn([program, *common, *flags], {})
        self._wait_until(self._is_ready)

    def _is_ready(self) -> bool:
        try:
            with closing(http.client.HTTPConnection(HOST, self.port, timeout=30)) as connection:
                connection.request("GET", "/-/ready")
                return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False


class Prometheus(_Server):
    """`config` is the HOST:PORT of each `batchscope serve` that it scrapes."""

    name = "prometheus"

    def variables(self) -> dict[str, str]:
        return {"PROMETHEUS_URL": self.url}

    def _install(self) -> None:
        self.promtool = debian.provide("prometheus") / "promtool"

    def _configure(self) -> None:
        job = f"job_name: batchscope, metrics_path: /prometheus, static_configs: [{{targets: {list(self._config)}}}]"
        write_lines(self.folder / "config.yaml", f"scrape_configs: [{{{job}, scrape_interval: 5s}}]")

    def _launch(self) -> None:
        self._start(self.promtool.with_name("prometheus"), f"--storage.tsdb.path={self.folder}/data")


class Alertmanager(_Server):
    """It notifies nobody."""

    name = "alertmanager"

    def variables(self) -> dict[str, str]:
        return {"BATCHSCOPE_ALERT_ALERTMANAGERS": self.url}

    def _install(self) -> None:
        self._packaged = debian.provide("prometheus-alertmanager") / "prometheus-alertmanager"

    def _configure(self) -> None:
        write_lines(self.folder / "config.yaml", "route: {receiver: nobody}", "receivers: [{name: nobody}]")
        # Debian's build has the place of its templates compiled in, so a copy gets a relative path of the same length.
        moved = self._packaged.read_bytes().replace(b"/usr/share/prometheus/", b"usr//share/prometheus/")
        (self.folder / self.name).write_bytes(moved)
        (self.folder / self.name).chmod(0o755)
        (self.folder / "usr").symlink_to(self._packaged.parents[1])

    def _launch(self) -> None:
        self._start(self.folder / self.name, f"--storage.path={self.folder}/data", "--cluster.listen-address=")
