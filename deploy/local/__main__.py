"""Start local servers, print the variables that point at them, and keep them up until interrupted."""

import argparse
import shlex
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

from deploy.local import CondorPool, Elasticsearch, Graphite, InfluxDB, Kafka, OpenSearch, StartFailed, Unavailable
from deploy.local.graphite import REPLAY_RETENTION
from deploy.local.kubernetes import Kubernetes
from deploy.local.process import interrupt_on_signals
from deploy.local.server import Server
from deploy.local.slurm import Slurm

DEFAULT = ["kafka", "opensearch", "graphite", "condor"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m deploy.local", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="SERVER",
        help=f"{', '.join(DEFAULT)} (the default), elasticsearch, influxdb, kubernetes, slurm",
    )
    parser.add_argument("--retention", default=REPLAY_RETENTION, help="carbon's retention (default: %(default)s)")
    arguments = parser.parse_args()
    servers: dict[str, Callable[[], Server]] = {
        "kafka": Kafka,
        "opensearch": OpenSearch,
        "elasticsearch": Elasticsearch,
        "graphite": lambda: Graphite(retention=arguments.retention),
        "condor": CondorPool,
        "influxdb": InfluxDB,
        "kubernetes": Kubernetes,
        "slurm": Slurm,
    }
    for name in arguments.names:
        if name not in servers:
            parser.error(f"no server is named {name!r}; choose from {', '.join(servers)}")

    interrupt_on_signals()
    try:
        serve([servers[name]() for name in dict.fromkeys(arguments.names or DEFAULT)], optional=not arguments.names)
    except KeyboardInterrupt:
        return 0
    except (Unavailable, StartFailed) as error:
        print(error, file=sys.stderr)
    return 1


def serve(servers: list[Server], optional: bool) -> None:
    """Run until interrupted. With `optional`, leave out the servers that this machine cannot have."""
    with ExitStack() as running:
        started = 0
        for server in servers:
            try:
                running.enter_context(server)
            except Unavailable as error:
                if not optional:
                    raise
                print(f"Left out {server.name}: {error}", file=sys.stderr)
                continue
            started += 1
            print(f"# {server.name}: logs and data in {server.folder}")
            for name, value in server.variables().items():
                print(f"export {name}={shlex.quote(value)}", flush=True)
        if started:
            print("Ready. Ctrl-C stops the servers and deletes their data.", file=sys.stderr)
            while True:
                time.sleep(3600)


if __name__ == "__main__":
    sys.exit(main())
