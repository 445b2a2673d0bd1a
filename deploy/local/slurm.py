"""A Slurm cluster of two nodes with accounting: munge, MariaDB, slurmdbd, slurmctld and two slurmd."""

import ipaddress
import os
import pwd
import secrets
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from deploy.local import account, debian, process
from deploy.local.errors import Unavailable
from deploy.local.network import HOST, accepts, free_port
from deploy.local.server import STOP_SECONDS, Server, write_lines

HERE = Path(__file__).parent
VARIABLE = "LOCAL_SLURM_VERSION"
DEFAULT_VERSION = "24.11"
_SUITES = {"24.11": "trixie", "22.05": "bookworm"}
_NODES = {"node01": "", "node02": " Gres=gpu:2"}
# Accounts that every Debian machine has.
_OTHER_USERS = ("daemon", "games", "nobody")


class Slurm(Server):
    """`config` is extra lines for slurm.conf, and `accounting_config` for slurmdbd.conf. `zone` is a value of TZ."""

    name = "slurm"
    # Only root can run the jobs of several users.
    keeps_root = True

    def __init__(self, config: Sequence[str] = (), accounting_config: Sequence[str] = (), zone: str = "UTC") -> None:
        super().__init__(config)
        self._zone = zone
        self._accounting_config = accounting_config
        self.version = os.environ.get(VARIABLE) or DEFAULT_VERSION
        self.administrator = pwd.getpwuid(os.geteuid()).pw_name
        # Those who can submit jobs and have no special rights.
        self.users = _OTHER_USERS if account.is_root() else ()
        self._ports = {name: free_port() for name in ("slurmctld", "slurmdbd", "mariadbd", *_NODES)}

    @property
    def work(self) -> Path:
        """A folder that jobs can write to, and the one in which `run` starts its commands."""
        return self.folder / "work"

    @property
    def environment(self) -> dict[str, str]:
        """Variables to add to a client's environment."""
        return {"PATH": f"{self.bin}:{os.environ.get('PATH', os.defpath)}", "SLURM_CONF": f"{self.folder}/slurm.conf"}

    def run(self, command: str, *arguments: str | Path, user: str | None = None, check: bool = True) -> str:
        """What one of Slurm's commands printed, with times in Unix seconds. `user` is one of `users`.

        With `check`, a failure raises `CalledProcessError`.
        """
        other = pwd.getpwnam(user) if user and user != self.administrator else None
        done = subprocess.run(
            [self.bin / command, *arguments],
            env={**self._daemon_environment(), "SLURM_TIME_FORMAT": "%s"},
            cwd=self.work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=120,
            **(account.run_as(other) if other else {}),
        )
        if check and done.returncode:
            error = subprocess.CalledProcessError(done.returncode, done.args, done.stdout, done.stderr)
            error.add_note(done.stderr)
            raise error
        return str(done.stdout)

    def submit(self, script: str, *options: str, user: str | None = None) -> str:
        """The id of a new batch job that runs this shell text."""
        return self.run("sbatch", "--parsable", *options, "--wrap", script, user=user).strip()

    def add_account(self, name: str, *users: str) -> None:
        self.run("sacctmgr", "-i", "add", "account", name)
        self.run("sacctmgr", "-i", "add", "user", ",".join(users), f"account={name}")

    def stop_accounting(self) -> None:
        """An outage of slurmdbd. The controller keeps its records until it is over."""
        self._daemons.remove(self._slurmdbd)
        self._slurmdbd.stop(STOP_SECONDS)

    def start_accounting(self) -> None:
        self._slurmdbd = self._start("slurmdbd", "-D")
        self._wait_until(lambda: accepts(self._ports["slurmdbd"], self._address))

    def variables(self) -> dict[str, str]:
        return {"SLURM_CONF": self.environment["SLURM_CONF"], "SLURM_BIN": str(self.bin)}

    def _install(self) -> None:
        if self.version not in _SUITES:
            raise Unavailable(f"there is no Slurm {self.version}; set {VARIABLE} to {' or '.join(_SUITES)}")
        self._host, self._address = _own_host()
        name, script = f"slurm-{self.version}", HERE / "install-slurm.sh"
        self._release = debian.provide_by_script(name, script, _SUITES[self.version])
        self.bin = self._release / "bin"

    def _configure(self) -> None:
        folder, ports, password = self.folder, self._ports, secrets.token_hex(12)
        for name in ("log", "state", "spool", "tmp", "work"):
            (folder / name).mkdir()
        # Other users must reach the configuration and munge's socket.
        for path, mode in ((folder, 0o755), (folder / "spool", 0o755), (self.work, 0o1777)):
            path.chmod(mode)
        for name in ("munge.key", "slurmdbd.conf", "init.sql"):
            (folder / name).touch(mode=0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        shared = (
            f"SlurmUser={self.administrator}",
            f"PluginDir={self._release}/plugins",
            f"AuthInfo=socket={folder}/munge.sock",
        )
        write_lines(
            folder / "slurm.conf",
            *shared,
            f"SlurmdUser={self.administrator}",
            f"SlurmctldHost={self._host}({self._address})",
            f"SlurmctldPort={ports['slurmctld']}",
            f"StateSaveLocation={folder}/state",
            f"SlurmdSpoolDir={folder}/spool/%n",
            f"SlurmctldPidFile={folder}/slurmctld.pid",
            f"SlurmdPidFile={folder}/%n.pid",
            f"SlurmctldLogFile={folder}/log/slurmctld.log",
            f"SlurmdLogFile={folder}/log/%n.log",
            f"AccountingStorageHost={self._address}",
            f"AccountingStoragePort={ports['slurmdbd']}",
            f"AccountingStoragePass={folder}/munge.sock",
            *(
                f"NodeName={node} NodeHostname={self._host} NodeAddr={self._address} Port={ports[node]} "
                f"CPUs=64 RealMemory=256000{gpus}"
                for node, gpus in _NODES.items()
            ),
            (HERE / "slurm.conf").read_text(),
            *self._config,
        )
        (folder / "slurm.conf").chmod(0o644)
        # Slurm tells a job its GPUs only if each is a device of its own.
        for name, device in (("gpu0", "/dev/null"), ("gpu1", "/dev/zero")):
            (folder / name).symlink_to(device)
        write_lines(folder / "gres.conf", f"NodeName=node02 Name=gpu File={folder}/gpu[0-1]")
        write_lines(
            folder / "slurmdbd.conf",
            *shared,
            f"DbdHost={self._host}",
            f"DbdAddr={self._address}",
            f"DbdPort={ports['slurmdbd']}",
            "CommunicationParameters=NoInAddrAny",
            "AuthType=auth/munge",
            f"PidFile={folder}/slurmdbd.pid",
            f"LogFile={folder}/log/slurmdbd.log",
            "StorageType=accounting_storage/mysql",
            f"StorageHost={HOST}",
            f"StoragePort={ports['mariadbd']}",
            "StorageUser=slurm",
            f"StoragePass={password}",
            *self._accounting_config,
        )
        write_lines(
            folder / "init.sql",
            f"CREATE USER slurm@'{HOST}' IDENTIFIED BY '{password}';",
            f"GRANT ALL ON slurm_acct_db.* TO slurm@'{HOST}';",
        )

    def _initialise(self) -> None:
        command: process.Command = [self.bin / "mariadb-install-db", *self._database_options(), "--skip-test-db"]
        process.run(command, self._daemon_environment(), self.folder, keeps_root=True)

    def _launch(self) -> None:
        folder = self.folder
        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
        self._start("munged", "--foreground", "--force", f"--socket={folder}/munge.sock", *files)
        self._start(
            "mariadbd",
            *self._database_options(),
            f"--bind-address={HOST}",
            f"--port={self._ports['mariadbd']}",
            f"--socket={folder}/db.sock",
            f"--init-file={folder}/init.sql",
            "--skip-name-resolve",
        )
        # MariaDB opens its port before it has made the user.
        self._wait_until(lambda: (folder / "munge.sock").exists() and "ready for connections" in self._last_output())
        self.start_accounting()
        self.controller_pid = self._start("slurmctld", "-D").pid
        self._wait_until(lambda: accepts(self._ports["slurmctld"], self._address))
        for node in _NODES:
            self._start("slurmd", "-D", "-N", node, "-d", self.bin / "slurmstepd")
        self._wait_until(lambda: self.run("sinfo", "-h", "-p", "batch", "-o", "%D %T", check=False) == "2 idle\n")

    def _shut_down(self) -> None:
        # Each slurmstepd has a session of its own, and would outlive the cluster.
        if any((self.folder / "spool").glob("*/job*")):
            with suppress(subprocess.SubprocessError):
                self._cancel_jobs()
        super()._shut_down()

    def _cancel_jobs(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        while (jobs := self.run("squeue", "-h", "-o", "%A").split()) and time.monotonic() < deadline:
            self.run("scancel", *jobs, check=False)
            time.sleep(0.5)

    def _start(self, program: str, *arguments: str | Path) -> process.Daemon:
        self._spawn([self.bin / program, *arguments], self._daemon_environment())
        return self._daemons[-1]

    def _daemon_environment(self) -> dict[str, str]:
        return {**self.environment, "PATH": f"{self.bin}:/usr/bin:/bin", "TZ": self._zone}

    def _database_options(self) -> list[str]:
        return [
            "--no-defaults",
            f"--basedir={self._release}/root/usr",
            f"--datadir={self.folder}/db",
            f"--tmpdir={self.folder}/tmp",
            "--innodb-log-file-size=32M",
            "--innodb-flush-log-at-trx-commit=0",
            "--innodb-lock-wait-timeout=900",
            *(["--user=root"] if account.is_root() else []),
        ]


def _own_host() -> tuple[str, str]:
    """The machine's short name and its address. Slurm listens either there or on every address."""
    name = socket.gethostname()
    with suppress(OSError):
        if ipaddress.ip_address(address := socket.gethostbyname(name)).is_loopback:
            return name.partition(".")[0], address
    raise Unavailable(f"Slurm listens on the address of {name}, which is not on loopback; change that in /etc/hosts")
