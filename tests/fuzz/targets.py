"""Each target is given a scratch folder, and returns a function that tries one damaged input."""

import io
import json
import shutil
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import fastavro
import numpy as np

from batchscope.processors.gpu.analysis import expressions
from batchscope.processors.gpu.analysis.evaluator import Evaluator
from batchscope.producers.files import paths
from batchscope.producers.rocm import layouts
from batchscope.producers.slurm.config.doctor import examine
from batchscope.producers.slurm.live import lines
from batchscope.producers.slurm.live.series import Round
from batchscope.producers.slurm.live.spool import Spool
from batchscope.query import times
from batchscope.runtime import settings
from batchscope.schemas import codec, samples, topics, writer
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BatchscopeError
from batchscope.web.api import paging
from tests.fuzz.mutations import mutated_bytes, mutated_tree
from tests.support.flow import KAFKA_MESSAGE_BYTES, flow
from tests.support.rocm import write_workload

ROOT = Path(__file__).parents[2]
CAPTURES = ROOT.parent / "shared/data"
LISTINGS = ROOT / "tests/data/slurm-jobs"
SETTINGS = settings.Settings(job="1")
AD_ENDS = {".long": b"\n\n", ".raw": b"\n***", ".jsonl": b"}\n", ".json": b"\n}", ".new": b"\n]", ".xml": b"</c>"}
FILE_ENDS = {".json": b"]", ".new": b"}", ".xml": b"</classads>"}


def read_through(path):
    """What a source gives must be fit for the rest of the way."""
    flow(list(paths.read([path], SETTINGS)))


def _file(seeds, scratch):
    def attempt(random):
        name, content = random.choice(seeds)
        if name.startswith(("sacct", "squeue")) and name.endswith(".json") and random.random() < 0.7:
            content = json.dumps(mutated_tree(random, json.loads(content), keep_types=False)).encode()
        else:
            content = mutated_bytes(random, content)
        (scratch / name).write_bytes(content)
        read_through(scratch / name)

    return attempt


def _first_ad(path):
    ad, end, _ = path.read_bytes().partition(AD_ENDS[path.suffix])
    return path.name, ad + end + b"\n" + FILE_ENDS.get(path.suffix, b"")


def _ad_files():
    patterns = ("queue.*", "history.*", "epochs.*", "startd.*", "schedd.long", "accounting.long")
    return [_first_ad(path) for pattern in patterns for path in sorted((CAPTURES / "condor").glob(pattern))]


def classads(scratch):
    return _file(_ad_files(), scratch)


def slurm_listings(scratch):
    found = [*sorted(LISTINGS.glob("s*")), *sorted((CAPTURES / "job-faults").glob("slurm-*"))]
    return _file([(path.name, path.read_bytes()) for path in found], scratch)


def slurm_layouts(scratch):
    """Listings with a secret delimiter, and each one joined to the next."""
    texts = [path.read_bytes() for path in sorted((CAPTURES / "job-faults").glob("slurm-*"))]
    secret = b"|0123456789abcdef|"
    tables = [text for text in texts if text.startswith(b"JobIDRaw|")]
    texts += [text.replace(b"|", secret).replace(b"\n", secret + b"\n") for text in tables]
    joined = [first + second for first, second in pairwise(texts)]
    return _file([("listing", text) for text in texts + joined], scratch)


def slurm_extracts(scratch):
    found = sorted((CAPTURES / "slurm/csv").rglob("*.csv"))
    return _file([(path.name, b"".join(path.read_bytes().splitlines(True)[:6])) for path in found], scratch)


def slurm_lines(scratch):
    found = sorted((CAPTURES / "slurm").rglob("requests*.jsonl"))
    bodies = [json.loads(line)["body"].encode() for path in found for line in path.read_text().splitlines()]
    spool = Spool(scratch / "spool.sqlite", 2**20)

    def attempt(random):
        good = []
        for line in mutated_bytes(random, random.choice(bodies)[:3000]).splitlines():
            with suppress(lines.BadLine):
                good.append(lines.parse(line, time.time()))
        work = Round(spool, SETTINGS)
        work.add_request(good, time.time())
        for family, series in work.samples.items():
            flow(list(samples.batches(family, sorted(series, key=samples.reporter))))

    return attempt


def _folder(seeds, scratch, read):
    def attempt(random):
        files = dict(random.choice(seeds))
        name = random.choice(list(files))
        files[name] = mutated_bytes(random, files[name])
        shutil.rmtree(scratch)
        scratch.mkdir()
        for name, content in files.items():
            (scratch / name).write_bytes(content)
        read(scratch)

    return attempt


def _heads(folder, pattern, line_count):
    found = sorted(folder.glob(pattern))
    return {path.name: b"".join(path.read_bytes().splitlines(True)[:line_count]) for path in found}


def slurm_conf(scratch):
    def read(folder):
        with suppress(BatchscopeError):
            examine(folder / "slurm.conf")

    seeds = [_heads(path.parent, "*.conf", 200) for path in sorted((CAPTURES / "slurm").rglob("slurm.conf"))]
    return _folder(seeds, scratch, read)


def rocm_csv(scratch):
    names = ("mi100-mixbench", "mi200-vcopy-roof-only", "mi300x-vcopy-rocpd", "rocprofv3-counters")
    seeds = [_heads(CAPTURES / "rocm" / name, "*.csv", 4) for name in names]
    return _folder([seed for seed in seeds if seed], scratch, read_through)


def _text(seeds, read):
    def attempt(random):
        with suppress(BatchscopeError, expressions.BadFormula):
            read(mutated_bytes(random, random.choice(seeds).encode()).decode(errors="surrogateescape"))

    return attempt


def formulas(scratch):
    workload = layouts.load(write_workload(scratch, [("k", 0, 1, 5, 2), ("k", 0, 5, 9, 0)], ["A"]), None).workload

    def read(text):
        evaluator = Evaluator(workload, np.arange(2), {"v": expressions.parse("A * 2")}, "sums")
        evaluator.evaluate(expressions.parse(text))

    calls = [f"{name}({', '.join(['A / $v'] * counts[-1])})" for name, counts in expressions.FUNCTIONS.items()]
    return _text([*calls, "AVG(A / (End_Timestamp - 1) if A != 0 else None)", "-A[$channel] + A[3] * 1.5"], read)


def typed_times(_):
    def read(text):
        with suppress(BatchscopeError):
            int(times.parse_duration("here", text))
        times.iso(times.parse_time("here", text))

    return _text(["2026-03-01T14:30:00+01:00", "2026/03/01 14:30 UTC", "now-1h30m", "2.5 days ago", "1772375400"], read)


def page_tokens(_):
    def attempt(random):
        token = paging.write_token("question", mutated_tree(random, [60, ["a"]], keep_types=False))
        with suppress(BatchscopeError):
            damaged = mutated_bytes(random, token.encode()).decode(errors="replace")
            paging.read_token(random.choice((token, damaged)), "question", tuple[paging.Seconds, list[str]])

    return attempt


def settings_file(scratch):
    def read(text):
        (scratch / "settings.toml").write_text(text, errors="surrogateescape")
        settings.load(scratch / "settings.toml")

    return _text(['cluster = "a"\ndata = "~/d"\nhorizon_days = 7\n', 'influxdb_tags = {a = "b"}\npool = "h:1"\n'], read)


def messages(scratch):
    """One message of a run of them is damaged. If it decodes, every later stage must take it."""
    files = [write_workload(scratch / "w", [("k", 0, 1, 5, 2), ("m", 0, 5, 9, 0)], ["SQ_WAVES"])]
    files += [LISTINGS / "sacct.finished.txt", ROOT / "batchscope/samples/slurm/alice/102_2_node01.h5"]
    for name, content in _ad_files():
        if name.endswith(".long"):
            files.append(scratch / name)
            files[-1].write_bytes(content)
    runs = [list(paths.read([path], SETTINGS)) for path in files]
    runs += [flow(run) for run in runs]
    kept = {topic: [[each for each in run if topics.of(each) is topic] for run in runs] for topic in topics.PUBLIC}
    runs = {topic: list(filter(None, found)) for topic, found in kept.items()}
    schemas = {topic: fastavro.parse_schema(json.loads(codec.schema_text(topic))) for topic in runs if runs[topic]}

    def attempt(random):
        topic = random.choice(list(schemas))
        run = list(random.choice(runs[topic]))
        at = random.randrange(len(run))
        header, datum = codec.encode(run[at])[: codec.HEADER_BYTES], io.BytesIO()
        plain = writer.to_plain(run[at])
        for _ in range(random.choice((1, 1, 2, 3))):
            plain = mutated_tree(random, plain, keep_types=True)
        if not fastavro.validate(plain, schemas[topic], raise_errors=False):
            return
        fastavro.schemaless_writer(datum, schemas[topic], plain)
        body = mutated_bytes(random, datum.getvalue()) if random.random() < 0.15 else datum.getvalue()
        if len(header + body) > KAFKA_MESSAGE_BYTES:
            return
        try:
            run[at] = codec.decode(topic, header + body, "here")
        except BatchscopeError as error:
            run[at] = refusal(error)
        flow(run)

    return attempt


TARGETS = {
    target.__name__: target
    for target in (
        *(classads, slurm_listings, slurm_layouts, slurm_extracts, slurm_lines, slurm_conf, rocm_csv),
        *(formulas, typed_times, page_tokens, settings_file, messages),
    )
}
