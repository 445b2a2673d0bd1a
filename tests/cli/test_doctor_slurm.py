from tests.support.processes import batchscope
from tests.support.slurm_config import apply, faults, install, write

THREE_FAULTS = {
    "slurm.conf": "AcctGatherProfileType=acct_gather_profile/hdf5\n"
    "AcctGatherFilesystemType=acct_gather_filesystem/lustre\n",
    "acct_gather.conf": "ProfileHDF5Dir=/srv/slurm/acct\nProfileHDF5Default=Filesystem\n",
    "plugstack.conf": "required @/plugins/acct_gather_filesystem_lustre.so\n",
}


def test_three_faults_are_named_and_the_corrections_cure_them(tmp_path):
    write(tmp_path, THREE_FAULTS)
    install(tmp_path / "plugins", ["acct_gather_filesystem_lustre"])
    report = batchscope("doctor", "slurm", tmp_path, expect=1).stdout
    assert report.count(": error: ") == 3
    assert "slurm.conf:1: error: the plugin acct_gather_profile_hdf5.so is not installed" in report
    assert "acct_gather.conf:2: error:" in report
    assert "change line 2 to: ProfileHDF5Default=Lustre" in report
    assert "plugstack.conf:1: error:" in report
    assert "remove line 1" in report

    install(tmp_path / "plugins")
    apply(faults(tmp_path))
    # Whatever Slurm this machine has must not decide the result.
    with (tmp_path / "slurm.conf").open("a") as slurm_conf:
        print(f"PluginDir={tmp_path}/plugins\nSlurmdPidFile={tmp_path}/slurmd.pid", file=slurm_conf)
    report = batchscope("doctor", "slurm", env={"SLURM_CONF": str(tmp_path / "slurm.conf")}).stdout
    assert report.endswith("Nothing to correct.\n")


def test_a_folder_without_slurm_conf_gets_one_line(tmp_path):
    [line] = batchscope("doctor", "slurm", tmp_path, expect=1).stderr.splitlines()
    assert line.startswith(f"{tmp_path}: there is no slurm.conf")
