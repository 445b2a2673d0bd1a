"""`batchscope gpu remove`."""

import sys
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, confirm

from batchscope.cli import options
from batchscope.schemas.errors import BatchscopeError, NotFound, WrongUsage

if TYPE_CHECKING:
    from batchscope.query.gpu.workloads import Version
    from batchscope.runtime.settings import Settings


def remove(
    name: Annotated[str, Argument(metavar="NAME", help="A workload's name, or TEAM/NAME.")],
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    kafka: Annotated[str | None, Option(metavar="HOST:PORT", help="Remove it through these brokers.")] = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Remove every version of a workload, for good.

    It goes from each of --data, --elasticsearch and --kafka that is given, or else from the store that `list` reads.
    """
    from batchscope.cli import gpu_removal
    from batchscope.schemas import workloads
    from batchscope.stores.opening import open_store

    settings = options.start(config, data=data, elasticsearch=elasticsearch, kafka=kafka, prefix=prefix)
    from_server = bool(elasticsearch or (settings.elasticsearch and not (data or kafka)))
    from_folder = bool(data or not (from_server or kafka))
    stores = [replace(settings, elasticsearch="")] if from_folder else []
    if from_server or (kafka and settings.elasticsearch):
        stores.append(settings)

    # Kafka may hold a workload that no store lists yet.
    versions = [] if kafka and "/" in name else _versions(stores, name)
    team, _, bare_name = (versions[0].workload if versions else name).rpartition("/")
    removal = workloads.removal_of(team or settings.team, bare_name)
    if not versions:
        _refuse_one_version(name)
    if fault := workloads.fault(removal):
        raise WrongUsage(name, fault, "Give NAME or TEAM/NAME.")
    if kafka and not (versions or gpu_removal.may_be_in_kafka(settings, removal) or _versions(stores, name)):
        raise NotFound(removal.key, f"Kafka at {kafka} has no such workload", "`batchscope gpu list` gives the names.")
    if not yes:
        _ask(removal.key, len({version.version for version in versions}))

    if from_folder:
        gpu_removal.from_data_folder(settings, removal)
    if from_server:
        with closing(open_store(settings)) as store:
            gpu_removal.from_server(store, settings, removal)
    if kafka:
        gpu_removal.through_kafka(settings, removal)
    print(f"Sent the removal of {removal.key} to Kafka." if kafka else f"Removed {removal.key}.", file=sys.stderr)


def _versions(stores: "list[Settings]", name: str) -> "list[Version]":
    """Of the one workload that the name stands for. It is enough that one of the stores has it."""
    from batchscope.query.gpu import workloads
    from batchscope.stores.opening import open_store

    versions: list[Version] = []
    for settings in stores:
        with closing(open_store(settings)) as store:
            try:
                versions += workloads.versions_of(store, versions[0].workload if versions else name)
            except workloads.UnknownWorkload:
                if not versions and settings is stores[-1]:
                    _refuse_one_version(name)
                    raise
    return versions


def _refuse_one_version(name: str) -> None:
    from batchscope.query.gpu.workloads import split_version

    whole, version = split_version(name)
    if version is not None:
        raise WrongUsage(name, "one version cannot be removed alone", f"Give {whole} to remove them all.")


def _ask(workload: str, versions: int) -> None:
    from typer import Abort

    what = {0: "all its versions", 1: "its one version"}.get(versions, f"its {versions} versions")
    try:
        agreed = confirm(f"Remove {workload}, with {what}, for good?", err=True)
    except Abort:
        print(file=sys.stderr)
        agreed = False
    if not agreed:
        raise BatchscopeError(workload, "it was not removed", "Answer y, or give --yes.")
