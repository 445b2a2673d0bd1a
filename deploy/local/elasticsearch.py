"""Elasticsearch, as the cut-down build that Elastic publishes through Maven for plugin tests.

It has the core server and the security module. It lacks the other modules, so there is no `GET /`, no scripting,
no delete-by-query and no index life cycle management.
"""

import zipfile
from pathlib import Path

from deploy.local import cache, java
from deploy.local.search import SearchServer

VERSION = "8.19.3"
ARTIFACT = f"org.elasticsearch.distribution.integ-test-zip:elasticsearch:{VERSION}:zip"
HOME = f"elasticsearch-{VERSION}"


class Elasticsearch(SearchServer):
    name = "elasticsearch"
    _variable_prefix = "ES"
    _settings = ("xpack.security.enabled: false",)

    def _install(self) -> None:
        self._home = cache.provide("elasticsearch", ARTIFACT, _download) / HOME
        self._java_home = java.home()


def _download(folder: Path) -> None:
    java.maven_dependency("copy", f"-Dartifact={ARTIFACT}", f"-DoutputDirectory={folder}")
    archive = folder / f"{HOME}.zip"
    with zipfile.ZipFile(archive) as contents:
        contents.extractall(folder)
    archive.unlink()
    for program in (folder / HOME / "bin").iterdir():
        program.chmod(0o755)
