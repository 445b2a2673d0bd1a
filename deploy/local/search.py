"""What OpenSearch and Elasticsearch have in common: one node, plain HTTP, no authentication."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from deploy.local import java
from deploy.local.network import HOST, free_port, http_ok
from deploy.local.server import RestartableServer, write_lines


class SearchServer(RestartableServer):
    """`config` is extra `key: value` lines for the server's YAML file. A key that is already set is replaced."""

    _home: Path
    _java_home: Path
    _variable_prefix: str
    _settings: Sequence[str] = ()

    def __init__(self, config: Sequence[str] = (), *, heap_mb: int = 512, quick_start: bool = True) -> None:
        super().__init__(config)
        self._java_options = java.options(heap_mb, quick_start)
        self._port = free_port()
        self.url = f"http://{HOST}:{self._port}"

    def variables(self) -> dict[str, str]:
        return {"BATCHSCOPE_ELASTICSEARCH": self.url, "TEST_ELASTICSEARCH": self.url}

    def _configure(self) -> None:
        lines = [
            "discovery.type: single-node",
            f"network.host: {HOST}",
            f"http.port: {self._port}",
            f"transport.port: {free_port()}",
            f"path.data: {self.folder}/data",
            f"path.logs: {self.folder}/logs",
            # A laptop's disk is often fuller than the watermark at which indices turn read-only.
            "cluster.routing.allocation.disk.threshold_enabled: false",
            *self._settings,
            *self._config,
        ]
        config = self.folder / "config"
        write_lines(config / f"{self.name}.yml", *{line.partition(":")[0]: line for line in lines}.values())
        shutil.copy(self._home / "config/log4j2.properties", config)
        # These options write into the install, which is shared and read-only.
        shipped = (self._home / "config/jvm.options").read_text().splitlines()
        write_lines(config / "jvm.options", *(line for line in shipped if not re.search("logs/|HeapDump|gc.log", line)))
        for name in ("data", "logs", "tmp"):
            (self.folder / name).mkdir()

    def _launch(self) -> None:
        env = {
            "JAVA_HOME": str(self._java_home),
            "JAVA_OPTS": " ".join(self._java_options),
            "PATH_CONF": str(self.folder / "config"),
            "TMPDIR": str(self.folder / "tmp"),
        }
        self._spawn([self._home / "bin" / self.name], {f"{self._variable_prefix}_{k}": v for k, v in env.items()})
        self._wait_until(lambda: http_ok(self._port, "/_cluster/health?wait_for_status=yellow&timeout=5s"))
