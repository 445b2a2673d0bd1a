"""A node's /proc and /sys as files, laid out as proc(5) and the schedulers' manuals describe them."""

import os
import shutil

from batchscope.producers.host.usage import Jobs
from batchscope.runtime.settings import Settings

TICKS = os.sysconf("SC_CLK_TCK")
PAGE = os.sysconf("SC_PAGE_SIZE")
MIB = 2**20


class FakeNode:
    def __init__(self, folder):
        self.folder, self.uptime, self.warnings = folder, 1000, []
        self._started = {}
        self.write("proc/uptime", "1000.00 0\n")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def process(self, pid, name, parent, *, cpu=0, reaped=0, mib=0, read=0, uid=0, session=0, **files):
        started = self._started.setdefault(pid, self.uptime + 1 if hasattr(self, "_jobs") else 1)
        fields = dict.fromkeys(range(3, 53), 0)
        fields |= {3: "S", 4: parent, 6: session, 14: cpu * TICKS, 16: reaped * TICKS, 22: started * TICKS}
        fields[24] = mib * MIB // PAGE
        defaults = {
            "stat": f"{pid} ({name}) {' '.join(map(str, fields.values()))}\n",
            "status": f"Name:\t{name}\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\n",
            "io": f"rchar: {read}\nwchar: 0\nsyscr: 0\n",
            "environ": "",
        }
        for file, text in (defaults | files).items():
            self.write(f"proc/{pid}/{file}", text)

    def stepd(self, pid, step, conf="ClusterName=x\n", gather="", **options):
        files = {"root/etc/slurm/slurm.conf": conf, "root/etc/slurm/acct_gather.conf": gather}
        self.process(pid, "slurmstepd", 1, cmdline=f"slurmstepd: [{step}]\0", **files, **options)

    def starter(self, pid, job, more="", parent=1, **options):
        ad = f'Cmd = "x"\nGlobalJobId = "schedd#{job}#1700000000"\n{more}'
        self.process(pid, "condor_starter", parent, **{"cwd/.job.ad": ad}, **options)

    def end(self, pid):
        shutil.rmtree(self.folder / f"proc/{pid}")

    def start_agent(self, **settings):
        paths = {"host_proc": self.folder / "proc", "host_sys": self.folder / "sys"}
        self._jobs = Jobs(Settings(**paths, **settings), self.warnings.append)
        self._jobs.read()
        return self

    def sample(self):
        """Ten seconds later."""
        self.uptime += 10
        self.write("proc/uptime", f"{self.uptime}.00 0\n")
        return {job.id: used.values for job, used in self._jobs.read()[1].items()}
