"""The HTCondor pool: a file of ads for each poll, and the schedds' history."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from batchscope.demo.model import DOMAIN, GIB, NODES, NOW, Day, Hold, Job, Node, Run
from batchscope.producers.condor import files
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import JOBS, PollEvent, Reply
from batchscope.schemas.stream import Source

Ad = dict[str, str | float]

IDLE, RUNNING, REMOVED, COMPLETED, HELD = range(1, 6)
OUTAGE_SCHEDD, OUTAGE = f"submit2.{DOMAIN}", range(NOW - 330, NOW - 300)
# A job that is held for its memory is removed by the pool's policy after this long.
HELD_MINUTES = 240
KIB_OF_DISK_PER_CPU = 4 * GIB * 1024


def records(day: Day, folder: Path, settings: Settings) -> Source:
    jobs, polls = day.jobs_of("htcondor"), day.polls()
    schedds = sorted({job.schedd for job in jobs})
    for minute, following in zip(polls, [*polls[1:], NOW + 1], strict=True):
        answering = [name for name in schedds if name != OUTAGE_SCHEDD or minute not in OUTAGE]
        queue = [job for job in jobs if job.submitted <= minute and not _has_left(job, minute)]
        queued = [_job(day, job, minute) | {"ServerTime": day.second(minute)} for job in queue]
        listed = [ad for job, ad in zip(queue, queued, strict=True) if job.schedd in answering]
        heard = [*_slots(queue, minute), *_daemons(answering, listed)]
        ads = [*listed, *(ad | {"LastHeardFrom": day.second(minute)} for ad in heard)]
        for item in files.read([_write(folder / "poll.long", ads)], settings):
            if isinstance(item, PollEvent) and item.manifest:
                # What a live poll knows and a file cannot say.
                item.manifest.next_poll_at = day.second(following)
                item.manifest.duration_seconds = 0.2 + len(ads) / 200 if answering == schedds else 45
                for section in item.manifest.sections:
                    if section.name == JOBS:
                        silent = sorted(set(schedds) - {reply.daemon for reply in section.replies})
                        section.replies += [Reply(s, 0, None if s in answering else "no answer") for s in silent]
            yield item
    history = [_job(day, job, NOW) for job in jobs if _has_left(job, NOW)]
    epochs = [_epoch(day, job, number, run) for job in jobs for number, run in enumerate(job.ended_runs(NOW))]
    yield from files.read([_write(folder / "history", history), _write(folder / "epochs", epochs)], settings)


def _write(path: Path, ads: Iterable[Ad]) -> Path:
    path.write_text(
        "".join("".join(f"{name} = {_literal(value)}\n" for name, value in ad.items()) + "\n" for ad in ads)
    )
    return path


def _literal(value: str | float) -> object:
    return json.dumps(value) if isinstance(value, str | bool) else value


def _has_left(job: Job, minute: int) -> bool:
    return job.has_ended(minute - HELD_MINUTES if job.ending == "out_of_memory" else minute)


def _job(day: Day, job: Job, minute: int) -> Ad:
    running, ended = job.run_at(minute), job.ended_runs(minute)
    ad = _submitted(day, job) | {"JobStatus": IDLE, "EnteredCurrentStatus": day.second(job.waiting_since(minute))}
    if started := [*ended, running] if running else ended:
        ad |= _usage(day, job, started[-1], minute) | {
            "NumJobStarts": len(started),
            "RemoteWallClockTime": sum(60.0 * (run.end - run.start) for run in ended),
            "CumulativeRemoteUserCpu": sum(_cpu_seconds(run, minute) for run in started),
            "CommittedTime": 0,
        }
    if running:
        return ad | {"JobStatus": RUNNING, "EnteredCurrentStatus": day.second(running.start)}
    if job.hold:
        return ad | _held(job.hold) | {"JobStatus": HELD}
    if not job.has_ended(minute):
        return ad
    last = ended[-1]
    ad["LastRemoteHost"] = ad.pop("RemoteHost")
    if last.ending != "out_of_memory":
        finished = {"CompletionDate": day.second(last.end), "CommittedTime": 60 * (last.end - last.start)}
        return ad | _ending(job, last) | finished | {"JobStatus": COMPLETED}
    if not _has_left(job, minute):
        return ad | _ending(job, last) | {"JobStatus": HELD}
    removed: Ad = {"JobStatus": REMOVED, "EnteredCurrentStatus": day.second(last.end + HELD_MINUTES)}
    return ad | _ending(job, last) | removed | {"RemoveReason": "Held for too long over its memory limit"}


def _epoch(day: Day, job: Job, number: int, run: Run) -> Ad:
    own: Ad = {"EpochAdType": "EPOCH", "EpochWriteDate": day.second(run.end), "RunInstanceID": number}
    state = {"JobStatus": RUNNING, "NumJobStarts": number + 1}
    return _submitted(day, job) | _usage(day, job, run, run.end) | _ending(job, run) | own | state


def _submitted(day: Day, job: Job) -> Ad:
    return {
        "MyType": "Job",
        "ClusterId": job.number,
        "ProcId": 0,
        "GlobalJobId": f"{job.schedd}#{job.number}.0#{day.second(job.submitted)}",
        "Owner": job.user,
        "AccountingGroup": f"group_{job.group}.{job.user}",
        "Cmd": f"/home/{job.user}/{job.name}",
        "JobUniverse": 5,
        "QDate": day.second(job.submitted),
        "NumJobStarts": 0,
        "RequestCpus": job.cpus,
        "RequestMemory": job.memory,
        "RequestDisk": job.cpus * KIB_OF_DISK_PER_CPU,
    }


def _usage(day: Day, job: Job, run: Run, minute: int) -> Ad:
    return {
        "JobStartDate": day.second(job.runs[0].start),
        "JobCurrentStartDate": day.second(run.start),
        "RemoteHost": _slot_name(job, run.nodes[0]),
        "RemoteUserCpu": _cpu_seconds(run, minute),
        "ResidentSetSize": round(1024 * run.memory[0, : minute - run.start].max(initial=0)),
        "DiskUsage": job.cpus * KIB_OF_DISK_PER_CPU // 3,
    }


def _cpu_seconds(run: Run, minute: int) -> float:
    return float(round(60 * run.cores[0, : minute - run.start].sum()))


def _ending(job: Job, run: Run) -> Ad:
    if run.ending == "out_of_memory":
        return _held(Hold(34, f"Job has gone over cgroup memory limit of {job.memory} megabytes."))
    return {} if run.ending == "evicted" else {"ExitBySignal": False, "ExitCode": int(run.ending == "failed")}


def _held(hold: Hold) -> Ad:
    return {"HoldReasonCode": hold.code, "HoldReason": hold.reason}


def _slot_name(job: Job, node: Node) -> str:
    return f"slot1_{job.number % 1000}@{node.name}.{DOMAIN}"


def _slots(queue: list[Job], minute: int) -> Iterator[Ad]:
    running = [(job, run) for job in queue if (run := job.run_at(minute))]
    for node in (node for node in NODES if node.scheduler == "htcondor"):
        here = [(job, run) for job, run in running if node in run.nodes]
        machine: Ad = {"MyType": "Machine", "Machine": f"{node.name}.{DOMAIN}"}
        for job, run in here:
            yield {
                **machine,
                **_resources(job.cpus, job.memory),
                "Name": _slot_name(job, node),
                "SlotType": "Dynamic",
                "State": "Claimed",
                "Activity": "Busy",
                "RemoteOwner": f"{job.user}@{DOMAIN}",
                "AccountingGroup": f"group_{job.group}.{job.user}@{DOMAIN}",
                "LoadAvg": round(float(run.cores[0, minute - run.start]), 2),
            }
        yield {
            **machine,
            **_resources(node.cpus - sum(j.cpus for j, _ in here), node.memory - sum(j.memory for j, _ in here)),
            **{f"Total{of}Cpus": node.cpus for of in ("", "Slot")},
            **{f"Total{of}Memory": node.memory for of in ("", "Slot")},
            "Name": f"slot1@{node.name}.{DOMAIN}",
            "SlotType": "Partitionable",
            "State": "Unclaimed",
            "Activity": "Idle",
        }


def _resources(cpus: int, memory: int) -> Ad:
    return {"Cpus": cpus, "SlotWeight": cpus, "Memory": memory, "Disk": cpus * KIB_OF_DISK_PER_CPU}


def _daemons(schedds: list[str], queued: list[Ad]) -> Iterator[Ad]:
    for name in schedds:
        states = [ad["JobStatus"] for ad in queued if str(ad["GlobalJobId"]).startswith(name)]
        yield {
            "MyType": "Scheduler",
            "Name": name,
            "TotalIdleJobs": states.count(IDLE),
            "TotalRunningJobs": states.count(RUNNING),
            "TotalHeldJobs": states.count(HELD),
            "RecentDaemonCoreDutyCycle": 0.02 + len(states) / 100,
        }
    manager: Ad = {"Name": f"manager.{DOMAIN}", "RecentDaemonCoreDutyCycle": 0.01 + len(queued) / 400}
    yield manager | {"MyType": "Collector"}
    yield manager | {"MyType": "Negotiator", "LastNegotiationCycleDuration0": 1 + len(queued) // 10}
