"""The mistakes are those that Slurm 22.05 was seen to fail on, or to pass over in silence."""

import os
import pwd

import pytest

from batchscope.producers.slurm.config.doctor import examine
from tests.support.slurm_config import apply, faults, install, write

SLURM = """\
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=30
AcctGatherProfileType=acct_gather_profile/hdf5
PluginDir=@/plugins
SlurmdPidFile=@/%n.pid
AcctGatherNodeFreq=30
JobAcctGatherParams=UsePss
"""
GATHER = "ProfileHDF5Dir=@/profile\nProfileHDF5Default=Task\n"
LUSTRE = SLURM + "AcctGatherFilesystemType=acct_gather_filesystem/lustre\n"
SAMPLED = LUSTRE.replace("task=30", "task=30,filesystem=30")
INFLUX = SLURM.replace("hdf5", "influxdb")
SERVER = "ProfileInfluxDBHost=127.0.0.1:8086\nProfileInfluxDBDatabase=slurm\n"
HDF5 = "AcctGatherProfileType=acct_gather_profile/hdf5"


def site(folder, slurm=SLURM, gather=GATHER, **others):
    install(folder / "plugins")
    write(folder, {"slurm.conf": slurm, **{f"{name}.conf": text for name, text in others.items()}})
    if gather is not None:
        write(folder, {"acct_gather.conf": gather})


def default(words):
    return GATHER.replace("Task", words)


def without(key):
    return SLURM.replace(f"{key}=", "#")


MISTAKES = {
    "required": ({"plugstack": "required a.so\nrequired /x/acct_gather_energy_rapl.so"}, "error plugstack.conf:2", ""),
    "optional": ({"plugstack": "include m*.conf", "more": "optional acct_gather_x.so"}, "error more.conf:1", ""),
    "other stack": (
        {"slurm": SLURM + "PlugStackConfig=@/s.conf", "s": "required acct_gather_x.so"},
        "error s.conf:1",
        "",
    ),
    "bogus": ({"gather": default("Bogus")}, "error acct_gather.conf:2", "ProfileHDF5Default=Task"),
    "filesystem": (
        {"slurm": SAMPLED, "gather": default("Filesystem")},
        "error acct_gather.conf:2",
        "ProfileHDF5Default=Lustre",
    ),
    "ignored": (
        {"slurm": SAMPLED, "gather": default("Task,Filesystem")},
        "warning acct_gather.conf:2",
        "ProfileHDF5Default=Task,Lustre",
    ),
    "none wins": ({"gather": default("Task,None")}, "warning acct_gather.conf:2", "ProfileHDF5Default=Task"),
    "space": ({"gather": default("Task, All")}, "error acct_gather.conf:2", "ProfileHDF5Default=Task,All"),
    "not selected": ({"slurm": without("AcctGatherProfileType")}, "error acct_gather.conf:1", HDF5),
    "two selected": ({"slurm": SLURM.replace("hdf5", "hdf5,influxdb")}, "error slurm.conf:3", HDF5),
    "plugin typo": ({"slurm": SLURM.replace("hdf5", "hdf")}, "error slurm.conf:3", HDF5),
    "type typo": ({"slurm": SLURM.replace("ProfileType", "ProfilType")}, "error slurm.conf:3", HDF5),
    "key typo": (
        {"gather": GATHER.replace("Default", "Defualt")},
        "error acct_gather.conf:2",
        "ProfileHDF5Default=Task",
    ),
    "unknown key": ({"gather": GATHER + "Colour=red"}, "error acct_gather.conf:3", ""),
    "foreign key": ({"gather": GATHER + "SysfsInterfaces=lo"}, "error acct_gather.conf:3", ""),
    "wrong file": ({"slurm": SLURM + "ProfileHDF5Default=All"}, "error slurm.conf:8", ""),
    "no file": ({"gather": None}, "error slurm.conf:3", "ProfileHDF5Dir=/shared/profile"),
    "relative": ({"gather": "ProfileHDF5Dir=profile"}, "error acct_gather.conf:1", "ProfileHDF5Dir=/shared/profile"),
    "no gatherer": (
        {"slurm": without("JobAcctGatherType")},
        "warning acct_gather.conf:2",
        "JobAcctGatherType=jobacct_gather/linux",
    ),
    "task=0": ({"slurm": SLURM.replace("task=30", "task=0")}, "warning slurm.conf:2", "JobAcctGatherFrequency=task=30"),
    "bare 0": ({"slurm": SLURM.replace("task=30", "0")}, "warning slurm.conf:2", "JobAcctGatherFrequency=task=30"),
    "no interval": (
        {"slurm": LUSTRE, "gather": default("None")},
        "warning slurm.conf:2",
        "JobAcctGatherFrequency=task=30,filesystem=30",
    ),
    "lustre=": (
        {"slurm": LUSTRE.replace("task=30", "task=9,lustre=5"), "gather": default("All")},
        "warning slurm.conf:2",
        "JobAcctGatherFrequency=task=9,filesystem=5",
    ),
    "no database": (
        {"slurm": INFLUX, "gather": "ProfileInfluxDBHost=h"},
        "error slurm.conf:3",
        "ProfileInfluxDBDatabase=slurm",
    ),
    "no user": (
        {"slurm": INFLUX, "gather": SERVER + "ProfileInfluxDBPass=x"},
        "error acct_gather.conf:3",
        "ProfileInfluxDBUser=slurm",
    ),
    "tags": (
        {"slurm": INFLUX, "gather": SERVER + "ProfileInfluxDBExtraTags=uid"},
        "error acct_gather.conf:3",
        "ProfileInfluxDBFlags=grouped_fields",
    ),
}


@pytest.mark.parametrize(("files", "where", "corrected"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_gets_its_line_and_a_correction_that_cures_it(tmp_path, files, where, corrected):
    site(tmp_path, **files)
    [fault] = faults(tmp_path)
    assert f"{fault.severity} {fault.place.removeprefix(f'{tmp_path}/')}" == where
    assert fault.correction.text == corrected
    apply([fault])
    assert faults(tmp_path) == []


def test_one_round_of_corrections_turns_profiling_on(tmp_path):
    site(tmp_path, "ClusterName=alpha\nPluginDir=@/plugins", None)
    apply(faults(tmp_path))
    assert faults(tmp_path) == []
    assert HDF5 in (tmp_path / "slurm.conf").read_text()


@pytest.mark.parametrize("words", ["Task", "tasks", "ALL", "All,Filesystem"])
def test_a_good_set_up_gets_not_even_a_note(tmp_path, words):
    site(tmp_path, SLURM.lower().replace("=task=30", "=15"), default(words), plugstack="optional x11.so")
    assert examine(tmp_path / "slurm.conf") == []


@pytest.mark.parametrize(
    ("slurm", "gather", "note"),
    [
        (INFLUX, SERVER, "before Slurm 26.05"),
        (INFLUX, SERVER + "ProfileInfluxDBFrequency=5", "25.11"),
        (SLURM, default("None"), "--profile"),
        (LUSTRE, GATHER, "Lustre series is recorded only"),
        (without("JobAcctGatherFrequency"), GATHER, "shorter than"),
        (SLURM.replace("@/plugins", "@/elsewhere"), GATHER, "could not be checked"),
        ("Include @/elsewhere/all.conf", GATHER + "SysfsInterfaces=lo", "not on this machine"),
    ],
)
def test_what_may_be_right_is_only_a_note(tmp_path, slurm, gather, note):
    site(tmp_path, slurm, gather)
    assert faults(tmp_path) == []
    assert any(note in finding.cause for finding in examine(tmp_path / "slurm.conf"))


def test_a_missing_parent_is_a_fault_only_where_slurmd_runs(tmp_path):
    site(tmp_path, gather=GATHER.replace("@", "@/nope"))
    assert [finding.severity for finding in examine(tmp_path / "slurm.conf")] == ["note"]
    (tmp_path / "node01.pid").touch()
    [fault] = faults(tmp_path)
    assert f"mkdir -p {tmp_path}/nope/profile" in fault.fix


def test_a_plugin_folder_that_is_only_guessed_does_not_judge_another_machines_files(tmp_path, monkeypatch):
    slurm = without("PluginDir").replace("jobacct_gather/linux", "jobacct_gather/ours") + "SlurmctldHost=far-away"
    site(tmp_path / "etc", slurm)
    install(tmp_path / "lib/slurm")
    assert faults(tmp_path / "etc") == []
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "etc/slurm.conf"))
    [fault] = faults(tmp_path / "etc")
    assert "jobacct_gather_ours.so is not installed" in fault.cause


def test_a_symbolic_link_is_corrected_to_its_target(tmp_path):
    site(tmp_path)
    (tmp_path / "real").mkdir()
    (tmp_path / "profile").symlink_to("real")
    assert [fault.correction.text for fault in faults(tmp_path)] == [f"ProfileHDF5Dir={tmp_path}/real"]


def test_a_folder_that_its_user_cannot_write_to(tmp_path):
    site(tmp_path)
    user = next(each.pw_name for each in pwd.getpwall() if each.pw_uid not in (0, os.getuid()))
    for name in (user, "not a user"):
        (tmp_path / "profile" / name).mkdir(0o700, parents=True)
    [fault] = faults(tmp_path)
    assert f"chown {user} " in fault.fix


def test_a_password_is_never_shown(tmp_path):
    site(tmp_path, INFLUX, SERVER + "ProfileInfluxDBUser=u\nProfileInfluxDBPassword=s3cret")
    [fault] = faults(tmp_path)
    assert "ProfileInfluxDBPass=" in str(fault)
    assert "s3cret" not in str(fault)


@pytest.mark.parametrize(
    ("release", "gather"),
    [
        (".", "config/acct_gather.conf"),
        (".", "influxdb/acct_gather.conf"),
        ("slurm-26.05", "config/acct_gather.conf"),
        ("slurm-26.05", "influxdb/acct_gather-default.conf"),
        ("slurm-26.05", "influxdb/acct_gather-grouped.conf"),
    ],
)
def test_the_configurations_behind_the_captures_pass(tmp_path, shared_data, release, gather):
    folder = shared_data / "slurm" / release
    slurm = (folder / "config/slurm.conf").read_text()
    slurm = slurm.replace("hdf5", "influxdb") if "influxdb" in gather else slurm
    write(tmp_path, {"slurm.conf": slurm, "acct_gather.conf": (folder / gather).read_text()})
    assert faults(tmp_path) == []
