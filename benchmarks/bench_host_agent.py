"""The real `produce host` against a real Kafka, on a node with 16 HTCondor jobs and 300 other processes.

It runs twice: without GPUs, and with 8 stand-in GPUs that 8 of the jobs have. Those leave out the real driver's cost.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.measure import Figure
from deploy.local import CondorPool, Kafka, gpus

JOBS, GPUS = 16, 8
OTHER_PROCESSES = 300
SETTLE_SECONDS = 12
MEASURED_SECONDS = 60


def figures(scratch: Path) -> Iterator[Figure]:
    yield from _measure(scratch, None, goal=60)
    yield from _measure(scratch, gpus.StandInGpus(scratch / "gpus", gpus.build(scratch), GPUS), goal=80)


def _measure(scratch: Path, stand_ins: gpus.StandInGpus | None, goal: int) -> Iterator[Figure]:
    with ExitStack() as stack:
        broker = stack.enter_context(Kafka())
        pool = stack.enter_context(CondorPool(stand_ins.for_htcondor if stand_ins else []))
        _start_jobs(pool, GPUS if stand_ins else 0)
        for _ in range(OTHER_PROCESSES):
            _start(stack, ["sleep", "600"], scratch)
        command = [sys.executable, "-m", "batchscope", "produce", "host", "--kafka", broker.bootstrap]
        agent = _start(stack, command, scratch, stand_ins.environment if stand_ins else {})
        time.sleep(SETTLE_SECONDS)
        process = psutil.Process(agent.pid)
        before = sum(process.cpu_times()[:2])
        time.sleep(MEASURED_SECONDS)
        used = sum(process.cpu_times()[:2]) - before
        peak = int(Path(f"/proc/{agent.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
        work = f"produce host, {len(psutil.pids())} processes and {JOBS} jobs" + (
            f" on {GPUS} GPUs" if stand_ins else ""
        )
        agent.terminate()
        _, log = agent.communicate()
        if agent.returncode or b" sent" not in log:
            raise RuntimeError(f"the agent delivered nothing: {log.decode()}")
    yield Figure(f"{work}, CPU after start-up", 100 * used / MEASURED_SECONDS, "% of a core", goal=0.5)
    yield Figure(f"{work}, peak memory", peak / 1e6, "MB", goal=goal)


def _start(
    stack: ExitStack, command: list[str], folder: Path, more: dict[str, str] | None = None
) -> "subprocess.Popen[bytes]":
    env = {name: value for name, value in os.environ.items() if not name.startswith("BATCHSCOPE_")}
    process = stack.enter_context(subprocess.Popen(command, cwd=folder, env=env | (more or {}), stderr=subprocess.PIPE))
    stack.callback(process.kill)
    return process


def _start_jobs(pool: CondorPool, with_gpus: int) -> None:
    submit = f"executable = /bin/sleep\narguments = 600\ntransfer_executable = false\nqueue {JOBS - with_gpus}\n"
    submit += f"request_gpus = 1\nqueue {with_gpus}\n" if with_gpus else ""
    pool.run("condor_submit", "-", stdin=submit)
    deadline = time.monotonic() + 120
    while pool.run("condor_q", "-af", "JobStatus").stdout.split() != ["2"] * JOBS:
        if time.monotonic() > deadline:
            raise RuntimeError("the pool did not start the jobs")
        time.sleep(1)
