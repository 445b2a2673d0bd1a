import json

import httpx
import pytest

from batchscope.fifemon.records import Records, indexing
from batchscope.producers.files import paths
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import PollEvent
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.errors import WrongUsage
from deploy.local.network import free_port
from tests.support.condor import only
from tests.support.processes import batchscope
from tests.support.reading import search

POOL = "127.0.0.1:29618"
AT = 1_700_000_000


def records(constraint=None, **settings):
    return Records(Settings(pool=POOL, **settings), dict.fromkeys(("jobs", "slots"), ("--constraint", constraint)))


def events(*files):
    return only(PollEvent, paths.read(files, Settings()))


def made(file, *arguments, **settings):
    return [record for event in events(file) for record in records(*arguments, **settings).of(event)]


def of_fifemon(path, key):
    """Captured on a machine in UTC."""
    found = [json.loads(line) for line in path.read_text().splitlines()]
    dates = ("submit_date", "start_date", "hold_date", "DaemonStartTime", "GLIDEIN_ToDie")
    return {r[key]: {k: f"{v}+00:00" if k in dates else v for k, v in r.items()} for r in found}


def test_jobs_equal_those_of_jobstate(shared_data):
    expected = of_fifemon(shared_data / "condor/fifemon-jobstate.jsonl", "jobid")
    found = {record["jobid"]: record for record in made(shared_data / "condor/queue.long")}
    assert found.keys() == expected.keys()
    for jobid, theirs in expected.items():
        ours = found[jobid]
        theirs["timestamp"] = ours["timestamp"]
        if "walltime" in theirs:
            # The script ran a second after the queue was captured.
            assert theirs["walltime"] - ours["walltime"] in (0, 1)
            theirs["efficiency"] *= theirs["walltime"] / ours["walltime"] / theirs["RequestCpus"]
            if "time_ratio" in theirs:
                theirs["time_ratio"] *= ours["walltime"] / theirs["walltime"]
            theirs["walltime"] = ours["walltime"]
        assert ours == pytest.approx(theirs)


def test_slots_equal_those_of_slotstate(shared_data):
    expected = of_fifemon(shared_data / "condor/fifemon-slotstate.jsonl", "Name")
    found = made(shared_data / "condor/startd.long", "is_glidein", sites_by_resource=("FNAL",))
    assert {r["Name"]: r | {"timestamp": 0} for r in found} == {k: r | {"timestamp": 0} for k, r in expected.items()}


@pytest.fixture
def queue(tmp_path):
    def written(jobs, at=AT):
        """`jobs` has each one's further attributes, by its id."""
        path = tmp_path / "queue.long"
        ads = []
        for jobid, more in jobs.items():
            cluster, schedd = jobid.split(".0@")
            ads.append(
                f'MyType = "Job"\nClusterId = {cluster}\nProcId = 0\nGlobalJobId = "{schedd}#{cluster}.0#1"\n'
                f"JobStatus = 1\nServerTime = {at}\n{more or 'QDate = 1'}\n"
            )
        path.write_text("\n".join(ads))
        return path

    return written


def test_constraints_are_evaluated_as_htcondor_does(queue):
    path = queue({"1.0@s": 'Owner = "Ann"\nRequestMemory = 2 * Base\nBase = 64', "2.0@s": 'Owner = "ann"'})
    [record] = made(path, 'owner == "ANN" && MY.RequestMemory > 100')
    assert (record["jobid"], record["RequestMemory"]) == ("1.0@s", 128)
    assert made(path, "NoSuchAttribute") == []


@pytest.mark.parametrize("constraint", ["Owner ==", "Owner = 1", "true) || (true", '"open', ""])
def test_a_malformed_constraint_is_named(constraint):
    with pytest.raises(WrongUsage, match=r"--constraint: .* is not a ClassAd expression"):
        records(constraint)


def test_an_odd_attribute_costs_only_itself(queue):
    odd = 'DESIRED_Sites = {"a", "b"}\nRequestMemory = "lots"\nRequestDisk = Missing\nQDate = 1e30\nOwner = "ann"'
    [record] = made(queue({"1.0@s": odd}))
    assert (record["DESIRED_Sites"], record["Owner"]) == (["a", "b"], "ann")
    assert not record.keys() & {"RequestMemory", "RequestDisk", "submit_date", "memory_ratio", "disk_ratio"}


@pytest.fixture
def indexed(opensearch, prefix):
    def after(poll):
        assert only(DeadLetter, indexing(records(), iter(poll), Settings(elasticsearch=opensearch.url), prefix)) == []
        httpx.post(f"{opensearch.url}/{prefix}-*/_refresh").raise_for_status()
        found = search(opensearch.url, f"{prefix}-*")
        return {record.get("jobid") or record["Name"]: record for record in found}

    yield after
    for name in ("jobs", "slots"):
        httpx.delete(f"{opensearch.url}/{prefix}-{name}")


def test_an_index_of_logstash_is_taken_over(opensearch, prefix, indexed, queue):
    for jobid, pool in [("1.0@s", POOL), ("2.0@s", "MYPOOL"), ("3.0@gone", POOL), ("4.0@far", "another")]:
        old = {"jobid": jobid, "schedd": jobid[4:], "pool": pool, "status": 2, "type": "job"}
        old |= {"timestamp": "2020-01-01T08:59:08.954349", "submit_date": "2020-01-01T08:00:00"}
        httpx.put(f"{opensearch.url}/{prefix}-jobs/_doc/{jobid}", json=old).raise_for_status()
    found = indexed(events(queue({"1.0@s": ""})))
    assert {jobid: (r["status"], r["type"]) for jobid, r in found.items()} == {
        "1.0@s": (1, "job"),
        "4.0@far": (2, "job"),
    }


def test_jobs_leave_unless_their_schedd_failed(indexed, queue):
    assert len(indexed(events(queue({"1.0@s": 'Owner = "2020-01-01"', "2.0@s": 'Owner = "ann"', "3.0@t": ""})))) == 3
    later = events(queue({"2.0@s": "", "3.0@t": ""}, AT + 60))
    later = [event for event in later if not (event.chunk and event.chunk.daemon == "t")]
    for section in later[-1].manifest.sections:
        for reply in section.replies:
            reply.failure = "it is down" if reply.daemon == "t" else None
    assert indexed(later).keys() == {"2.0@s", "3.0@t"}


def test_vanished_slots_leave(indexed, tmp_path):
    for at, names in [(AT, {"a", "b"}), (AT + 60, {"b"})]:
        ads = (f'MyType = "Machine"\nName = "{name}"\nMyCurrentTime = {at}\n' for name in names)
        (tmp_path / "slots.long").write_text("\n".join(ads))
        assert indexed(events(tmp_path / "slots.long")).keys() == names


def test_an_outage_costs_one_line_a_poll(queue):
    poll = events(queue({"1.0@s": "", "2.0@t": ""}))
    [letter] = only(DeadLetter, indexing(records(), iter(poll), Settings(elasticsearch=f"127.0.0.1:{free_port()}")))
    assert "cannot reach it" in letter.reason


def test_the_scripts_print_a_live_pool(condor_pool, prefix):
    def printed(command, constraint):
        arguments = (command, "-1", "--pool", condor_pool.address, "--constraint", constraint)
        return [json.loads(line) for line in batchscope(*arguments, env=condor_pool.env()).stdout.splitlines()]

    condor_pool.run("condor_submit", user=prefix, stdin="executable = /bin/true\nhold = true\nqueue 2\n")
    try:
        [job] = printed("fifemon-jobs", f'Owner == "{prefix}" && ProcId == 1')
    finally:
        condor_pool.run("condor_rm", prefix, user=prefix)
    assert (job["process"], job["status"], job["pool"]) == (1, 5, condor_pool.address)
    constraint = 'SlotType == "Partitionable"'
    names = condor_pool.run("condor_status", "-constraint", constraint, "-af", "Name").stdout.split()
    assert sorted(slot["Name"] for slot in printed("fifemon-slots", constraint)) == sorted(names) != []


@pytest.mark.parametrize(("env", "site"), [({}, "GPGrid"), ({"BATCHSCOPE_SITES_BY_RESOURCE": "[]"}, "FNAL")])
def test_fermilabs_rules_stay_on_until_they_are_turned_off(condor_pool, env, site):
    printed = batchscope("fifemon-slots", "-1", "--pool", condor_pool.address, env=condor_pool.env() | env).stdout
    assert {json.loads(line)["GLIDEIN_Site"] for line in printed.splitlines()} == {site}
