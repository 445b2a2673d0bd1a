"""Java and Maven: the machine's own where they will do, and otherwise conda-forge's."""

import re
import shutil
import subprocess
from pathlib import Path

from deploy.local import account, cache, conda

JDK = "openjdk 21.*"
# Named in full: with the short name, Maven reports every network fault as "No plugin found".
DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
# Kafka 4 needs 17, and Elasticsearch 8 is not known to start on anything after 24.
USABLE_VERSIONS = range(17, 25)


def home() -> Path:
    return _system_home() or conda.provide("java", [JDK]) / "lib/jvm"


def maven_dependency(goal: str, *arguments: str | Path) -> None:
    """Run a goal of Maven's dependency plugin."""
    program = shutil.which("mvn") or conda.provide("maven", ["maven 3.9.*", JDK]) / "bin/mvn"
    # A service account may have no home folder for Maven to download into.
    repository = f"-Dmaven.repo.local={cache.root() / 'maven-repository'}"
    command: list[str | Path] = [
        program,
        "--batch-mode",
        "--quiet",
        repository,
        f"{DEPENDENCY_PLUGIN}:{goal}",
        *arguments,
    ]
    cache.run_step(command, {"JAVA_HOME": str(home())})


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
