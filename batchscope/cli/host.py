"""`batchscope produce host`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from batchscope.cli import options

Group = Annotated[str | None, Option(metavar="NAME", help="The group of nodes that this is in.  [default: default]")]
Instance = Annotated[str | None, Option(metavar="NAME", help="This node's name.  [default: the short host name]")]
DataDisk = Annotated[Path | None, Option(metavar="DIR", help="A folder on the data disk.  [default: none]")]


def host(
    cluster: options.Cluster = None,
    group: Group = None,
    instance: Instance = None,
    data_disk: DataDisk = None,
    once: options.Once = False,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Samples of this node, and of the jobs that run on it."""
    from batchscope.cli.produce import publish
    from batchscope.producers.inputs import Inputs

    settings = options.start_service(
        config,
        cluster=cluster,
        host_group=group,
        host_instance=instance,
        host_data_disk=data_disk,
        kafka=kafka,
        prefix=prefix,
    )
    publish(settings, Inputs(host=True, once=once))
