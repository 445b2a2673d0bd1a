"""All that the release says about one store, to hold the current code to.

The release's list and its report can differ about a job, since only the report fills gaps from the samples. The run
that a report describes must stay as it is. Anywhere else, a job's field may keep its value or take the report's.
"""

from collections import defaultdict
from datetime import datetime

from tests.released import corrections
from tests.released.compare import OneOf, Present, assert_kept, freed

EVERY_JOB = "jobs --all --limit 100000 --format jsonl"
FILTERS = ("--user bob", "--all --status held", "--all --status completed", "--all 103", "--all sleep")


def identity(job):
    return job["cluster"], job["job"], seconds(job.get("submitted_at"))


def seconds(time):
    return int(datetime.fromisoformat(time).timestamp()) if isinstance(time, str) else time


def in_seconds(row):
    return {name: seconds(value) if name.endswith("_at") else value for name, value in row.items()}


def expected_report(report, widened):
    """Its prose may be reworded."""
    free = ["request"] if report["job"]["job"] == corrections.OUT_OF_MEMORY else []
    return report | {
        "from_samples": OneOf(report["from_samples"], [*report["from_samples"], "gpu_seconds"]),
        "job": widened(report["job"]),
        "run": _with_others(report["run"], [corrections.of(report["run"])]),
        "runs": list(map(widened, report["runs"])),
        "notes": Present(),
        "advice": [freed(advice, "headline", "text", *free) for advice in report["advice"]],
        "tracks": [freed(track, "title") for track in report["tracks"]],
    }


class Answers:
    def __init__(self, old, store, period="60"):
        first = old.answers([EVERY_JOB, "gpu list --format jsonl"], store)
        jobs, workloads = first.values()
        self.statuses = {job["status"] for job in jobs}
        metrics = old.answers(["metrics --format jsonl"], []).popitem()[1]
        questions = [
            *first,
            *(f"jobs {words} --limit 100000 --format jsonl" for words in FILTERS),
            *_report_questions(jobs),
            *_statistics_questions(metrics, period),
            *(f"gpu show {each['workload']} --format json" for each in workloads),
        ]
        self._given = old.answers(list(dict.fromkeys(questions)), store)
        self._given |= old.answers(list(self._run_questions()), store)
        self._reported = defaultdict(list)
        for report in self._reports():
            run, job = report["run"], report["job"]
            self._reported[identity(run), run["run"]].append(run)
            if job["scheduler"] == "htcondor":
                self._reported[identity(job), None] += [job] if report["runs"] else [job, run]

    def _reports(self):
        return [rows[0] for question, rows in self._given.items() if question.startswith("job ")]

    def _run_questions(self):
        for report in self._reports():
            for run in report["runs"]:
                yield f"job {run['job']} --cluster {run['cluster']} --run {run['run']} --format json"

    def _views(self, job):
        if job["scheduler"] == "slurm":  # its submit time names the run, even in a record without the number
            return [view for (key, _), views in self._reported.items() if key == identity(job) for view in views]
        return self._reported.get((identity(job), job.get("run")), [])

    def widened(self, job):
        """One of the release's records of a job, in which each field may also have the report's value."""
        return _with_others(job, [*self._views(job), corrections.of(job)])

    def assert_records_kept(self, old, new):
        """Each is {key: a job's record}. A field that is left out counts as None, and no job may come or go."""
        assert old.keys() == new.keys(), f"only one side has {old.keys() ^ new.keys()}"
        if old:
            blank = {name: None for job in old.values() for name in job}
            assert_kept(
                {key: self.widened(blank | job) for key, job in old.items()},
                {key: blank | job for key, job in new.items()},
            )

    def assert_given_by(self, new, store):
        found = new.answers(list(self._given), store)
        expected = {}
        for question, rows in self._given.items():
            if question.startswith("jobs "):
                # The release did not list a job that has only profiles.
                recorded = [row for row in found[question] if row["source"] != "samples"]
                before, after = ([in_seconds(row) for row in each] for each in (rows, recorded))
                self.assert_records_kept(*({identity(job): job for job in each} for each in (before, after)))
                assert [job["submitted_at"] for job in after] == [job["submitted_at"] for job in before], question
            elif question.startswith("job "):
                expected[question] = [expected_report(rows[0], self.widened)]
            elif question.startswith("gpu "):
                expected[question] = [freed(row, "sent_us", "imported") for row in rows]
            else:
                expected[question] = rows
        assert_kept(expected, found)


def _with_others(job, others):
    return {name: OneOf(value, *(other[name] for other in others if name in other)) for name, value in job.items()}


def _report_questions(jobs):
    for job in jobs:
        yield f"job {job['job']} --cluster {job['cluster']} --format json"
        if job.get("array_id"):
            yield f"job {job['array_id']} --cluster {job['cluster']} --format json"


def _statistics_questions(metrics, period):
    """Each metric whole and by all its dimensions, and the filters that go through the jobs' records."""
    for metric in metrics:
        if not metric["metric"].endswith("*"):
            for by in ("", f"--by {','.join(metric['dimensions'])}"):
                yield f"query {metric['metric']} {by} --period {period} --format jsonl"
    for where in ("user=alice", "user=bob", "user=chen", "partition=batch", "job=103_0"):
        yield f"query task.cpu_seconds --where {where} --by job --period {period} --format jsonl"
