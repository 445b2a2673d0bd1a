"""Stand-in NVIDIA GPUs: a library built from nvml.c, which the real `pynvml` drives, and the files that it reads."""

import shutil
import subprocess
from pathlib import Path

from deploy.local.errors import Unavailable

LIBRARY = "libnvidia-ml.so.1"
GIB = 2**30
_SLOT = "cpus=96, memory=393216, disk=60%, swap=50%"


def build(folder: Path) -> Path:
    if not (compiler := shutil.which("cc")):
        raise Unavailable("the stand-in GPUs need a C compiler; install gcc")
    source = Path(__file__).with_name("nvml.c")
    subprocess.run([compiler, "-shared", "-fPIC", "-o", folder / LIBRARY, source], check=True)
    return folder / LIBRARY


class StandInGpus:
    """Idle GPUs of 80 GiB. GPU 1 has the UUID GPU-bbbbbbbb-0000."""

    def __init__(self, folder: Path, library: Path, count: int) -> None:
        self.folder = folder
        self.environment = {"STAND_IN_GPUS": str(folder), "LD_LIBRARY_PATH": str(library.parent)}
        self.set(".", count=count)
        names = [f"GPU-{digit * 8}" for digit in "abcdef12"[:count]]
        # Lines for a pool's configuration.
        self.for_htcondor = [f"MACHINE_RESOURCE_GPUs = {' '.join(names)}", f"SLOT_TYPE_1 = {_SLOT}, GPUs={count}"]
        for index, name in enumerate(names):
            self.set(index, uuid=f"{name}-0000", name="Stand-in 80GB", minor=index, busy=0, used=0, total=80 * GIB)
            self.set(index, milliwatts=70_000)

    def set(self, device: int | str, **files: object) -> None:
        """None removes a file."""
        folder = self.folder / str(device)
        folder.mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            if value is None:
                (folder / name).unlink()
            else:
                (folder / "new").write_text(str(value))
                (folder / "new").replace(folder / name)
