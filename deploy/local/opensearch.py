"""OpenSearch, from conda-forge."""

from pathlib import Path

from deploy.local import cache, conda, java
from deploy.local.search import SearchServer

SPECS = ("opensearch ==3.5.0", java.JDK)
HOME = "libexec/opensearch"


class OpenSearch(SearchServer):
    name = "opensearch"
    _variable_prefix = "OPENSEARCH"

    def _install(self) -> None:
        prefix = cache.provide("opensearch", SPECS, _download)
        self._home = prefix / HOME
        self._java_home = prefix / "lib/jvm"


def _download(prefix: Path) -> None:
    conda.install(prefix, SPECS)
    # The server will not start without this folder, and the package lacks it.
    (prefix / HOME / "plugins").mkdir(exist_ok=True)
