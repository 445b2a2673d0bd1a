"""The flags that select jobs."""

from typing import Annotated

from typer import Option

InCluster = Annotated[str | None, Option(metavar="NAME", help="Look in this cluster only.")]
Status = Annotated[str | None, Option(metavar="NAME", help="Such as running, held, failed or completed.")]
Scheduler = Annotated[str | None, Option(metavar="NAME", help="htcondor or slurm.")]
Account = Annotated[str | None, Option(metavar="NAME", help="Slurm's account, or HTCondor's accounting group.")]
Group = Annotated[str | None, Option(metavar="NAME", help="Slurm's Unix group, or HTCondor's accounting group.")]
Partition = Annotated[str | None, Option(metavar="NAME", help="Slurm's partition.")]
Qos = Annotated[str | None, Option(metavar="NAME", help="Slurm's QOS.")]
Node = Annotated[str | None, Option(metavar="NAME", help="Jobs that ran on this node.")]
Reason = Annotated[str | None, Option(metavar="WORDS", help="Words of the pending or hold reason.")]
Array = Annotated[str | None, Option(metavar="ID", help="The members of this array or HTCondor cluster.")]
Dag = Annotated[str | None, Option(metavar="ID", help="The nodes of this DAG.")]
