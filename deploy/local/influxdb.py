"""InfluxDB 1.x, from Debian's package, with authentication on."""

import http.client
import json
import secrets
from collections.abc import Sequence
from contextlib import closing
from urllib.parse import urlencode

from deploy.local import debian
from deploy.local.errors import StartFailed
from deploy.local.network import HOST, free_port
from deploy.local.server import RestartableServer, write_lines


class InfluxDB(RestartableServer):
    """`config` is extra lines for the [http] section. It has an administrator, and the database `batchscope`."""

    name = "influxdb"
    user = "admin"

    def __init__(self, config: Sequence[str] = ()) -> None:
        super().__init__(config)
        self.port = free_port()
        self._backup_port = free_port()
        self.password = f"p{secrets.token_hex(8)}"
        # Signs JSON web tokens.
        self.shared_secret = secrets.token_hex()
        self.url = f"http://{self.user}:{self.password}@{HOST}:{self.port}"

    def variables(self) -> dict[str, str]:
        return {"BATCHSCOPE_INFLUXDB": self.url}

    def _install(self) -> None:
        self._programs = debian.provide("influxdb")

    def _configure(self) -> None:
        write_lines(
            self.folder / "influxdb.conf",
            # Upstream's name for the switch, and Debian's.
            "reporting-disabled = true",
            "reporting-enabled = false",
            f'bind-address = "{HOST}:{self._backup_port}"',
            "[meta]",
            f'dir = "{self.folder}/meta"',
            "[data]",
            f'dir = "{self.folder}/data"',
            f'wal-dir = "{self.folder}/wal"',
            "[monitor]",
            "store-enabled = false",
            "[http]",
            f'bind-address = "{HOST}:{self.port}"',
            "auth-enabled = true",
            f'shared-secret = "{self.shared_secret}"',
            "log-enabled = false",
            "pprof-enabled = false",
            *self._config,
        )

    def _launch(self) -> None:
        self._spawn([self._programs / "influxd", "run", "-config", self.folder / "influxdb.conf"], {})
        # Both may be repeated, so a restart needs no other way in.
        create_user = f"CREATE USER {self.user} WITH PASSWORD '{self.password}' WITH ALL PRIVILEGES"
        self._wait_until(lambda: self._execute(create_user))
        if not self._execute("CREATE DATABASE batchscope"):
            raise StartFailed(f"{self.name} made no database:\n{self._last_output()}")

    def _execute(self, statement: str) -> bool:
        form = urlencode({"u": self.user, "p": self.password, "q": statement})
        try:
            with closing(http.client.HTTPConnection(HOST, self.port, timeout=30)) as connection:
                connection.request("POST", f"/query?{form}")
                # The status is sent before the statement has run.
                return bool(json.load(connection.getresponse()) == {"results": [{"statement_id": 0}]})
        except (OSError, http.client.HTTPException, ValueError):
            return False
