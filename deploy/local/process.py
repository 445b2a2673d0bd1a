"""Programs run under the server account, each in a process group of its own."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from deploy.local import account
from deploy.local.errors import StartFailed

Command = Sequence[str | Path]


class Daemon:
    """A program that runs until it is stopped, or until the process that started it is gone."""

    def __init__(
        self,
        command: Command,
        env: Mapping[str, str],
        folder: Path,
        log: int,
        stop_signal: signal.Signals,
        *,
        keeps_root: bool = False,
    ) -> None:
        self._stop_signal = stop_signal
        self._process = subprocess.Popen(
            command,
            env=_environment(env, folder),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            **({} if keeps_root else account.drop_root()),
        )
        self.pid = self._process.pid
        # The pipe closes however this process ends, so a killed test run leaves no server behind.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -s {stop_signal.name.removeprefix('SIG')} -- -{self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def running(self) -> bool:
        return self._process.poll() is None

    def status(self) -> int | None:
        """None while it runs."""
        return self._process.poll()

    def stop(self, grace_seconds: float) -> None:
        """Ask the program to exit, and kill whatever is left of its group once it has or the time is up."""
        if grace_seconds:
            self._process.send_signal(self._stop_signal)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace_seconds)
        # macOS answers EPERM for a group that holds only zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        self._watchdog.kill()
        self._watchdog.communicate()


def run(command: Command, env: Mapping[str, str], folder: Path, *, keeps_root: bool = False) -> str:
    """Run a set-up command to its end and return what it printed."""
    done = subprocess.run(
        command,
        env=_environment(env, folder),
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        **({} if keeps_root else account.drop_root()),
    )
    if done.returncode:
        output = (done.stdout + done.stderr).strip()[-2000:]
        raise StartFailed(f"{Path(command[0]).name} exited with {done.returncode}: {output}")
    return str(done.stdout)


def interrupt_on_signals() -> None:
    """SIGTERM then raises KeyboardInterrupt, as Ctrl-C does. A second signal does not cut the clean-up short."""

    def interrupt(*_: object) -> None:
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop_signal, signal.SIG_IGN)
        raise KeyboardInterrupt

    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, interrupt)


def _environment(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    # Nothing is inherited: the caller's PYTHONPATH or Java options would change the server.
    return {"PATH": "/usr/bin:/bin", "HOME": str(folder), "LANG": "C.UTF-8", **env}
