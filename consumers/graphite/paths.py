"""Records as Graphite points. docs/graphite.md describes the paths, on which dashboards depend."""

import hashlib
import math
import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from batchscope.schemas import catalogue
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.pool_points import PoolPoints
from batchscope.schemas.statistics import MINUTE, StatBatch

# Path, Unix seconds, value.
Point = tuple[str, int, float]

# A node is a file name on the server, which allows 251 bytes.
MAX_NODE_BYTES = 200
_CLUSTER = "{cluster}"
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9_@.-]")
# These end a plaintext field, start a tag, make a folder or cannot be encoded.
_BREAKS_A_PATH = re.compile(r"[\s\x00-\x1f\x7f;/\ud800-\udfff]")


@lru_cache(maxsize=65536)
def node(text: str) -> str:
    """Any text as one node of a path. Different texts give different nodes, so that no series overwrites another."""
    return _shortened(_NOT_PLAIN.sub(_escape, text).replace(".", ":") or "%")


def check_namespace(setting: str, template: str) -> None:
    plain = template.replace(_CLUSTER, "x")
    if not re.fullmatch(r"[^.]+(\.[^.]+)*", plain) or _BREAKS_A_PATH.search(plain) or {"{", "}"} & set(plain):
        fix = "Write names joined by dots, such as clusters.{cluster}; no other placeholder exists."
        raise WrongUsage(setting, f"{template!r} is not a Graphite path", fix)


def pool_points(template: str, record: PoolPoints) -> Iterator[Point]:
    namespace = _namespace(template, record.cluster)
    minute = record.polled_at // MINUTE * MINUTE
    for path, value in record.points.items():
        if math.isfinite(value):
            safe = _BREAKS_A_PATH.sub(_escape, path)
            if len(safe) > MAX_NODE_BYTES or not safe.isascii():
                safe = ".".join(map(_shortened, safe.split(".")))
            yield f"{namespace}.{safe}", minute, float(value)


def statistics_points(template: str, batch: StatBatch) -> Iterator[Point]:
    below = [name for name in catalogue.FAMILIES[batch.family].dimensions if name in batch.dimensions]
    below.remove("cluster")
    level = f"by_{below[-1]}" if below else "all"
    stems = []
    for values in batch.entities:
        entity = dict(zip(batch.dimensions, values, strict=True))
        nodes = [_namespace(template, entity["cluster"]), "stats", batch.family, level]
        stems.append(".".join(nodes + [node(entity[name]) for name in below]))
    for name, c in batch.metrics.items():
        leaves = {"min": c.min, "avg": c.sum / np.maximum(c.count, 1), "max": c.max, "sum": c.sum, "count": c.count}
        if len(c.total):
            leaves["total"] = c.total
        for leaf, column in leaves.items():
            tail = f".{node(name.partition('.')[2])}.{leaf}"
            present = (c.count > 0) & np.isfinite(column)
            paths = [stems[entity] + tail for entity in batch.entity[present].tolist()]
            yield from zip(paths, batch.minute[present].tolist(), column[present].astype(float).tolist(), strict=True)


def _namespace(template: str, cluster: str) -> str:
    return template.replace(_CLUSTER, node(cluster))


def _escape(found: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass"))


def _shortened(name: str) -> str:
    encoded = name.encode()
    if len(encoded) <= MAX_NODE_BYTES:
        return name
    mark = f"%%{hashlib.sha256(encoded).hexdigest()[:16]}"
    return encoded[: MAX_NODE_BYTES - len(mark)].decode(errors="ignore") + mark
