"""The life cycle that all local servers share."""

import shutil
import signal
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from deploy.local import account, cache
from deploy.local.errors import StartFailed
from deploy.local.process import Command, Daemon

START_SECONDS = 180
STOP_SECONDS = 30


class Server(ABC):
    """Entering installs the server and starts it in a new folder. Leaving ends it and deletes the folder."""

    name: str
    folder: Path
    """Configuration, data and logs."""
    keeps_root = False
    """Whether root runs it as root, and not under the server account."""

    def __init__(self, config: Sequence[str]) -> None:
        self._config = config
        self._daemons: list[Daemon] = []

    def __enter__(self) -> Self:
        self._install()
        self.folder = Path(tempfile.mkdtemp(prefix=f"run-{self.name}-", dir=cache.root()))
        try:
            self._log = (self.folder / "output.log").open("a+", errors="replace")
            self._configure()
            if not self.keeps_root:
                account.hand_over(self.folder)
            self._initialise()
            self._launch()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._shut_down()
        self._log.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def pids(self) -> list[int]:
        """The processes that were started. Each leads a process group, which holds any that it started in turn."""
        return [daemon.pid for daemon in self._daemons]

    @abstractmethod
    def variables(self) -> dict[str, str]:
        """Environment variables that point batchscope and its tests at this server."""

    @abstractmethod
    def _install(self) -> None:
        """Find or install the programs, or raise `Unavailable`."""

    @abstractmethod
    def _configure(self) -> None:
        """Write the configuration into `folder`."""

    def _initialise(self) -> None:  # noqa: B027
        """Prepare storage. Called once, when `folder` already belongs to the server account."""

    @abstractmethod
    def _launch(self) -> None:
        """Start the programs and wait until they answer."""

    def _shut_down(self) -> None:
        # The data is about to be deleted, so a clean stop would only cost time.
        self._end(grace_seconds=0)

    def _spawn(self, command: Command, env: Mapping[str, str], stop_signal: signal.Signals = signal.SIGTERM) -> None:
        self._daemons.append(
            Daemon(command, env, self.folder, self._log.fileno(), stop_signal, keeps_root=self.keeps_root)
        )

    def _end(self, grace_seconds: float) -> None:
        while self._daemons:
            self._daemons.pop().stop(grace_seconds)

    def _wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            if not all(daemon.running() for daemon in self._daemons):
                raise StartFailed(f"{self.name} exited while starting:\n{self._last_output()}")
            if time.monotonic() > deadline:
                raise StartFailed(f"{self.name} did not answer within {START_SECONDS} s:\n{self._last_output()}")
            time.sleep(0.1)

    def _last_output(self) -> str:
        self._log.seek(0)
        return self._log.read()[-3000:]


class RestartableServer(Server):
    """A server that keeps its ports and its data while it is down."""

    def start(self) -> None:
        """Return once the server answers. Does nothing if it has not been stopped."""
        if not self._daemons:
            self._launch()

    def stop(self) -> None:
        """Shut down cleanly, with SIGTERM."""
        self._end(STOP_SECONDS)

    def kill(self) -> None:
        """End as in a crash, with SIGKILL."""
        self._end(grace_seconds=0)


def write_lines(path: Path, *lines: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
