"""Each guide's `console` blocks are run in order. A `sh` block needs root or a site, so its commands are parsed."""

import re
import shlex
import shutil
from contextlib import closing

import pytest

from batchscope.runtime import settings
from tests.manual.guides import ROOT, Reader, blocks
from tests.support.alerts import MailServer
from tests.support.packaging import parse
from tests.support.processes import eventually
from tests.support.slurm_jobs import LISTINGS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def reader(tmp_path):
    with closing(Reader(tmp_path)) as opened:
        yield opened


@pytest.mark.slow
@pytest.mark.parametrize("name", ["researchers.md", "usage.md", "gpu-live.md", "gpu.md"])
def test_a_guide_on_the_demo(reader, demo_data, name):
    reader.env["BATCHSCOPE_DATA"] = str(demo_data)
    reader.follow(name)


@pytest.mark.slow
def test_switching_on_alerts(reader, demo_data, tmp_path):
    shutil.copytree(demo_data, tmp_path / "batchscope-data")
    with closing(MailServer().start()) as server:
        reader.follow("alerts.md", {"smtp://mail.example.org": server.url})

        def only_operators_are_told():
            assert {address for addresses, _ in server.mails for address in addresses} == {"hpc@example.org"}

        eventually(only_operators_are_told, 30)


def test_setting_up_slurm(reader, slurm, tmp_path):
    """The local Slurm has no HDF5 plugin, so the doctor finds empty files, and the profiles are captured ones."""
    slurm.submit("true")
    reader.env |= slurm.environment
    (plugins := tmp_path / "plugins").mkdir()
    for name in ("acct_gather_profile_hdf5.so", "jobacct_gather_linux.so"):
        (plugins / name).touch()
    (tmp_path / "slurm.conf").write_text(f"PluginDir={plugins}\n")
    profiles = shutil.copytree(ROOT / "batchscope/samples/slurm", tmp_path / "profile")
    reader.follow("slurm-setup.md", {"/shared/profile": profiles, "doctor slurm": "doctor slurm ."})


def test_setting_up_a_pool_and_replacing_fifemon(reader, condor_pool, graphite):
    reader.env |= condor_pool.env()
    own = {"cm.example.org": condor_pool.address, "graphite.example.org": graphite.host}
    reader.follow("htcondor.md", own)
    reader.follow("fifemon.md", own | {"port = 2004": f"port = {graphite.pickle_port}"})


def test_running_on_kafka_and_subscribing(reader, kafka, opensearch, deploy, prefix, tmp_path):
    deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url)  # for its clean-up
    reader.env["BATCHSCOPE_PREFIX"] = prefix
    shutil.copy(LISTINGS / "sacct.finished.txt", tmp_path / "sacct.txt")
    own = {"kafka.example.org:9092": kafka.bootstrap, "http://search.example.org:9200": opensearch.url}
    reader.follow("operations.md", own | {"s batchscope": f"s {prefix}"})
    reader.follow("topics.md", own | {"subscriber.py": f"subscriber.py --topic {prefix}.jobs.v1"})


def test_every_page_with_a_console_is_followed():
    followed = set(re.findall(r'"([\w-]+\.md)"', (ROOT / "tests/manual/test_guides.py").read_text()))
    assert {page.name for page in PAGES if blocks(page, "console")} <= followed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_other_commands_and_settings_are_valid(page, tmp_path):
    for kind, text in blocks(page, "sh", "toml"):
        if kind == "toml":
            (tmp_path / "a.toml").write_text(text.replace("_file =", " ="))
            settings.load(tmp_path / "a.toml")
        for variables, command in re.findall(r"(?m)^(\w+=\S+ )?(?:.*\| )?batchscope (.*)", text.replace("\\\n", "")):
            parse(shlex.split(command, comments=True), dict([variables.strip().split("=")] if variables else []))
