"""Turns filters on what only the job documents know into filters on job ids."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from batchscope.schemas.catalogue import Family
from batchscope.schemas.collections import condor, slurm
from batchscope.schemas.documents import Between, Collection, Store
from batchscope.schemas.errors import WrongUsage

Filters = Mapping[str, list[str]]
# Job ids by cluster.
Jobs = dict[str, set[str]]

FACTS = ("user", "account", "partition")
_BARE_CONDOR_ID = re.compile(r"\d+\.\d+")
_ARRAY_ELEMENT = re.compile(r"\d+_\d+")


def facts_of(family: Family) -> tuple[str, ...]:
    """The keys that this family can be filtered by besides its dimensions."""
    return tuple(fact for fact in FACTS if "job" in family.dimensions and fact not in family.dimensions)


def resolve(store: Store, family: Family, filters: Filters, span: Between) -> Filters | None:
    """The same selection by the family's dimensions alone, or None if no job matches."""
    facts = {name: values for name, values in filters.items() if name in facts_of(family)}
    resolved = {name: values for name, values in filters.items() if name not in facts}
    clusters = {"cluster": filters["cluster"]} if "cluster" in filters else {}
    if "job" in resolved:
        others = {name: values for name, values in resolved.items() if name != "job"}
        resolved["job"] = [_full_id(store, family, job, others) for job in resolved["job"]]
        if elements := [job for job in resolved["job"] if _ARRAY_ELEMENT.fullmatch(job)]:
            found = _jobs(store, [(slurm.JOBS, {**clusters, "array_id": elements})], Between())
            plain = [job for job in resolved["job"] if job not in elements]
            if not plain:
                resolved["cluster"] = sorted(found)
            resolved["job"] = plain + _unambiguous(store, family, found, resolved.get("cluster"))
    if facts:
        narrowing: Filters = {name: resolved[name] for name in ("cluster", "job") if name in resolved}
        if not all(narrowing.values()):
            return None
        found = _jobs(store, list(_searches(facts, narrowing)), span)
        resolved["cluster"] = sorted(found)
        resolved["job"] = _unambiguous(store, family, found, resolved["cluster"])
    return resolved if all(resolved.values()) else None


def _searches(facts: Filters, narrowing: Filters) -> Iterator[tuple[Collection, Filters]]:
    yield slurm.JOBS, {**narrowing, **facts}
    # HTCondor has no partitions, and its accounts are accounting groups.
    if "partition" not in facts:
        where = {"group" if name == "account" else name: values for name, values in facts.items()}
        for collection in (condor.JOBS, condor.HISTORY, condor.RUNS):
            yield collection, {**narrowing, **where}


def _jobs(store: Store, searches: list[tuple[Collection, Filters]], span: Between) -> Jobs:
    found: Jobs = defaultdict(set)
    for collection, where in searches:
        for _, _, body in store.find(collection, where, fields=["cluster", "job", "ended_at"]):
            if span.start is None or (body.get("ended_at") or span.start) >= span.start:
                found[body["cluster"]].add(body["job"])
    return found


def _unambiguous(store: Store, family: Family, found: Jobs, clusters: list[str] | None) -> list[str]:
    """All the ids, unless one of them would also select another cluster's job."""
    ids = set[str]().union(*found.values())
    for cluster in store.dimension_values(family.name, "cluster", {}) if clusters is None else clusters:
        foreign = sorted(ids - found.get(cluster, set()))
        if foreign and (clashes := store.dimension_values(family.name, "job", {"cluster": [cluster], "job": foreign})):
            cause = "the filter selects it, and several clusters have a job of this id"
            raise WrongUsage(f"job {clashes[0]}", cause, "Ask for one cluster at a time, with the filter cluster=NAME.")
    return sorted(ids)


def _full_id(store: Store, family: Family, job: str, where: Filters) -> str:
    if not _BARE_CONDOR_ID.fullmatch(job):
        return job
    matches = store.dimension_values(family.name, "job", where, starting=f"{job}@")
    if len(matches) > 1:
        raise WrongUsage(f"job {job}", "several schedds have such a job", f"Name one of {', '.join(matches)}.")
    return matches[0] if matches else job
