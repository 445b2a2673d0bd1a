"""A one-machine HTCondor pool, from Debian's packages: no other registry has the daemons."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from deploy.local import account, debian, process
from deploy.local.network import HOST, accepts, free_port
from deploy.local.server import STOP_SECONDS, Server, write_lines

HERE = Path(__file__).parent
DOMAIN = "example.org"


class CondorPool(Server):
    """`config` is extra lines for condor_config, and overrides pool.conf and pool-extra.conf.

    Users need no account on the machine: any name gets a token. Jobs all run under the server account.
    """

    name = "condor"

    def __init__(self, config: Sequence[str] = ()) -> None:
        super().__init__(config)
        self._port = free_port()
        self.address = f"{HOST}:{self._port}"

    @property
    def work(self) -> Path:
        """A folder that jobs can write to, and the one in which `run` starts its commands."""
        return self.folder / "work"

    def env(self, user: str = "alice") -> dict[str, str]:
        """Variables to add to a client's environment, before it imports htcondor2 or runs a tool."""
        tokens = self._tokens / user
        if not tokens.exists():
            create: process.Command = [self.bin / "condor_token_create", "-identity", f"{user}@{DOMAIN}"]
            token = process.run(create, self._config_variable(), self.folder)
            tokens.mkdir()
            (tokens / "token").touch(mode=0o600)
            (tokens / "token").write_text(token)
        return {
            **self._config_variable(),
            "_CONDOR_SEC_TOKEN_DIRECTORY": str(tokens),
            "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
        }

    def run(
        self, tool: str, *arguments: str | Path, user: str = "alice", stdin: str = "", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run a command-line tool as `user`. With `check`, a failure raises `CalledProcessError`."""
        done = subprocess.run(
            [self.bin / tool, *arguments],
            env={"PATH": f"{self.bin}:{os.defpath}", **self.env(user)},
            cwd=self.work,
            input=stdin,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=120,
        )
        if check and done.returncode:
            error = subprocess.CalledProcessError(done.returncode, done.args, done.stdout, done.stderr)
            error.add_note(done.stderr)
            raise error
        return done

    def submit_dag(self, dag: str | Path, user: str = "alice") -> None:
        """DAGMan submits its nodes from the server account, and so needs a copy of the token that belongs to that."""
        tokens = Path(tempfile.mkdtemp(prefix="dagman-tokens-", dir=self.folder))
        shutil.copy(Path(self.env(user)["_CONDOR_SEC_TOKEN_DIRECTORY"], "token"), tokens)
        account.hand_over(tokens)
        variables = f"_CONDOR_SEC_TOKEN_DIRECTORY={tokens};_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=IDTOKENS"
        self.run("condor_submit_dag", "-insert_env", variables, dag, user=user)

    def daemon_pid(self, daemon: str) -> int:
        """The current process of "master", "collector", "negotiator", "schedd" or "startd"."""
        if daemon == "master":
            return self.pids[0]
        log = (self.folder / "log/MasterLog").read_text()
        started = re.findall(rf'/condor_{re.escape(daemon)}", pid and pgroup = (\d+)', log)
        if not started:
            raise LookupError(f"the pool has started no daemon named {daemon!r}")
        return int(started[-1])

    def variables(self) -> dict[str, str]:
        return {**self.env(), "CONDOR_BIN": str(self.bin), "CONDOR_POOL": self.address}

    def _install(self) -> None:
        self._release = debian.provide_by_script("condor", HERE / "install-condor.sh") / "root/usr"
        self.bin = self._release / "bin"

    def _configure(self) -> None:
        write_lines(
            self.folder / "condor_config",
            f"RELEASE_DIR = {self._release}",
            f"LOCAL_DIR = {self.folder}",
            f"COLLECTOR_HOST = {self.address}",
            f"POOL_ACCOUNT = {account.server_account().pw_name}",
            (HERE / "pool.conf").read_text(),
            (HERE / "pool-extra.conf").read_text(),
            *self._config,
        )
        for name in ("log", "spool", "execute", "lock", "work"):
            (self.folder / name).mkdir(mode=0o755)
        for name in ("passwords.d", "tokens.d"):
            (self.folder / name).mkdir(mode=0o700)

    def _initialise(self) -> None:
        # Made after the hand-over, because a client ignores tokens that belong to another account.
        self._tokens = Path(tempfile.mkdtemp(prefix="client-tokens-", dir=self.folder))

    def _launch(self) -> None:
        self._spawn([self._release / "sbin/condor_master", "-f"], self._config_variable(), signal.SIGQUIT)
        # The collector makes the key that signs tokens.
        self._wait_until(lambda: accepts(self._port) and (self.folder / "passwords.d/POOL").exists())
        self._wait_until(self._all_advertised)

    def _all_advertised(self) -> bool:
        kinds = self.run("condor_status", "-any", "-af", "MyType", check=False).stdout.split()
        return {"Machine", "Scheduler", "Negotiator"} <= set(kinds)

    def _shut_down(self) -> None:
        # Each daemon has a process group of its own, so only the master can end them all.
        self._end(STOP_SECONDS)

    def _last_output(self) -> str:
        master_log = self.folder / "log/MasterLog"
        return super()._last_output() + (master_log.read_text()[-2000:] if master_log.exists() else "")

    def _config_variable(self) -> dict[str, str]:
        return {"CONDOR_CONFIG": str(self.folder / "condor_config")}
