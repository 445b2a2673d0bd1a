"""The flags of the commands that import GPU workloads."""

from typing import Annotated

from typer import Option

from batchscope.schemas.errors import WrongUsage

Team = Annotated[str | None, Option("--team", metavar="TEAM", help="The GPU workloads' team.  [default: default]")]
Name = Annotated[str | None, Option("--name", metavar="NAME", help="The GPU workload's name, if not its folder's.")]
Override = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="Correct a field of the workload's sysinfo.csv. May repeat.")
]


def overrides(flags: list[str] | None) -> dict[str, str]:
    pairs = {}
    for flag in flags or ():
        key, _, value = (part.strip() for part in flag.partition("="))
        if not (key and value):
            raise WrongUsage("--override", f"{flag!r} is not KEY=VALUE", "Write it as in --override num_xcd=8.")
        pairs[key] = value
    return pairs
