"""Rules on nodes, for operators."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from batchscope.alerts.moment import Moment, node_path
from batchscope.query.jobs import views
from batchscope.query.units import human
from batchscope.schemas.alerts import Alert
from batchscope.schemas.collections.ledger import LEDGER, QUEUED_UNSEEN_SECONDS
from batchscope.schemas.collections.nodes import AGENT_RENEWAL_SECONDS, AGENTS, NODES, OUT_OF_SERVICE
from batchscope.schemas.documents import Between, Where
from batchscope.schemas.job import HOUR, Job, nodes_of

BAD_NODE_SECONDS, LEAST_USERS, TIMES_AS_OFTEN = 6 * HOUR, 3, 3
# Running out of memory or time is the job's doing.
_OF_THE_NODE = ("failed", "node_fail", "boot_fail")
# In place of a node's name, for the whole cluster.
_ALL = ""
# An agent that has been silent for longer was probably taken away.
FORGOTTEN_SECONDS = 7 * 86400


def bad_node(moment: Moment) -> Iterator[Alert]:
    by_node: defaultdict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in moment.ended(BAD_NODE_SECONDS, _OF_THE_NODE):
        for node in nodes_of(job):
            by_node[job.cluster, node].append(job)
    counts: dict[str, tuple[Counter[str], Counter[str]]] = {}
    for (cluster, node), failed in by_node.items():
        users = {job.user for job in failed}
        if len(failed) < moment.settings.alert_bad_node_failures or len(users) < LEAST_USERS:
            continue
        if cluster not in counts:
            counts[cluster] = _counts(moment, cluster)
        failures, here, all_failed, everywhere = (each[key] for key in (node, _ALL) for each in counts[cluster])
        if everywhere <= here:
            continue
        rate, elsewhere = failures / here, (all_failed - failures) / (everywhere - here)
        if rate >= max(0.5, TIMES_AS_OFTEN * elsewhere):
            yield Alert(
                rule="bad_node",
                subject=f"{cluster}/{node}",
                cluster=cluster,
                node=node,
                evidence=f"On {node}, {failures} of {here} jobs failed in the last 6 hours, of {len(users)} users. "
                f"Elsewhere {elsewhere:.0%} did.",
                cost=f"They held {human(sum(job.core_hours or 0 for job in failed))} core-hours.",
                fix="Drain it, and look at its logs, disks and mounts.",
                path=node_path(cluster=cluster, node=node),
            )


def _counts(moment: Moment, cluster: str) -> tuple[Counter[str], Counter[str]]:
    """By node, the runs that failed so, and all that ended. One that its node failed counts even if it was requeued."""
    where: Where = {"cluster": cluster, "held_until": Between(moment.time - BAD_NODE_SECONDS, moment.time)}
    failed, ended = Counter[str](), Counter[str]()
    for _, _, run in moment.ledger.find(LEDGER, {**where, "queued": False}, fields=["status", "node_names"]):
        for node in (*run["node_names"], _ALL) if run.get("node_names") else ():
            ended[node] += 1
            failed[node] += run["status"] in _OF_THE_NODE
    return failed, ended


def node_down(moment: Moment) -> Iterator[Alert]:
    where: Where = {"state": list(OUT_OF_SERVICE), "seen_at": Between(moment.time - QUEUED_UNSEEN_SECONDS)}
    for name, _, node in moment.store.find(NODES, where):
        reason = node.get("reason", "no reason is given")
        # HTCondor's defrag daemon drains machines all the time.
        if reason.lower().startswith("defrag"):
            continue
        since, free = node.get("since"), node.get("cpus", 0) - node.get("allocated_cpus", 0)
        when = f" since {views.moment(since)} UTC" if since else ""
        is_slurm = node["scheduler"] == "slurm"
        yield Alert(
            rule="node_down",
            subject=name,
            cluster=node["cluster"],
            node=node["node"],
            evidence=f"{node['node']} is {node['state']}{when}: {reason}",
            cost=f"{free:g} cores take no jobs.",
            fix="Once it is mended, return it with "
            + ("scontrol update State=RESUME." if is_slurm else "condor_drain -cancel."),
            path=node_path(cluster=node["cluster"], node=node["node"]),
        )


def node_silent(moment: Moment) -> Iterator[Alert]:
    silence = 60 * moment.settings.alert_silent_minutes
    by_cluster: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for _, _, agent in moment.store.find(AGENTS, {"seen_at": Between(moment.time - FORGOTTEN_SECONDS)}):
        by_cluster[agent["cluster"]][agent["node"]] = agent["seen_at"]
    for cluster, heard in by_cluster.items():
        # Against the other agents and not the clock, so that a pipeline which lags makes no node silent.
        newest = max(heard.values())
        if newest < moment.time - silence:
            moment.notes.append(
                f"No agent of {cluster} has been heard since {views.moment(newest)} UTC, so node_silent keeps quiet."
            )
            continue
        silent = [node for node, at in heard.items() if at < newest - silence + AGENT_RENEWAL_SECONDS // 2]
        known = moment.store.find(NODES, {"cluster": cluster, "node": silent}, fields=["node", "state"])
        explained = {body["node"] for _, _, body in known if body["state"] in (*OUT_OF_SERVICE, "powered_down")}
        for node in sorted(set(silent) - explained):
            yield Alert(
                rule="node_silent",
                subject=f"{cluster}/{node}",
                cluster=cluster,
                node=node,
                evidence=f"The agent of {node} has sent nothing since about {views.moment(heard[node])} UTC.",
                cost="Its jobs are not measured.",
                fix="Check that the node is up, and run `systemctl status batchscope-host` there.",
                path=node_path(cluster=cluster, node=node),
            )
