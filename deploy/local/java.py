"""Java and Maven: the machine's own where they will do, and otherwise conda-forge's."""

import re
import shutil
import subprocess
from pathlib import Path

from deploy.local import account, cache, conda

JDK = "openjdk 21.*"
# Kafka 4 needs 17, and Elasticsearch 8 is not known to start on anything after 24.
USABLE_VERSIONS = range(17, 25)


def home() -> Path:
    return _system_home() or conda.provide("java", [JDK]) / "lib/jvm"


def maven(*arguments: str | Path) -> None:
    program = shutil.which("mvn") or conda.provide("maven", ["maven 3.9.*", JDK]) / "bin/mvn"
    cache.run_step([program, "--batch-mode", "--quiet", *arguments], {"JAVA_HOME": str(home())})


def options(heap_mb: int, quick_start: bool) -> list[str]:
    """Leaving out the optimising compiler halves the CPU time of a start, and lowers the top speed."""
    return [f"-Xms{heap_mb}m", f"-Xmx{heap_mb}m", *(["-XX:TieredStopAtLevel=1"] if quick_start else [])]


def _system_home() -> Path | None:
    program = shutil.which("java")
    if program is None:
        return None
    report = subprocess.run([program, "-XshowSettings:properties", "-version"], capture_output=True, text=True).stderr
    version = re.search(r"java\.specification\.version = (\d+)", report)
    folder = re.search(r"java\.home = (.+)", report)
    if version and folder and int(version[1]) in USABLE_VERSIONS and account.can_reach(Path(folder[1])):
        return Path(folder[1])
    return None
