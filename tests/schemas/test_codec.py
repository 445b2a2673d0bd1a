import io
import json
import math

import fastavro
import numpy as np
import pytest
from fastavro.schema import fingerprint, to_parsing_canonical_form

from batchscope.schemas import codec, topics
from batchscope.schemas.errors import BadInput
from batchscope.schemas.samples import SampleBatch, Series

DIMENSIONS = {"cluster": "c", "job": "1", "step": "0", "instance": "nœud", "task": "0"}


def batch(family="task", dimensions=DIMENSIONS, seconds=(60, 61), metric="task.rss_bytes"):
    return SampleBatch(family, [Series(dimensions, np.array(seconds), {metric: np.array([1.5, math.nan])})])


def test_a_message_is_read_with_the_avsc_file_alone():
    schema = json.loads((codec.AVRO_FOLDER / "samples.avsc").read_text())
    message = codec.encode(batch())
    assert message[:10].hex() == "c301" + fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")
    [series] = fastavro.schemaless_reader(io.BytesIO(message[10:]), schema)["series"]
    assert (series["dimensions"], series["seconds"]) == (DIMENSIONS, [60, 61])
    assert series["values"]["task.rss_bytes"][0] == 1.5


def test_a_message_cut_anywhere_is_refused():
    message = codec.encode(batch())
    for length in range(len(message)):
        with pytest.raises(BadInput, match=r"^here: .*samples\.avsc"):
            codec.decode(topics.SAMPLES, message[:length], "here")


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (None, "marker"),
        (codec.encode(batch()) + b"\0", "bytes after"),
        (codec.MARKER + bytes(20), "fingerprint 0000000000000000"),
        (codec.encode(batch(family="nope")), "not a family"),
        (codec.encode(batch(dimensions={"cluster": "c"})), "has the dimensions"),
        (codec.encode(batch(seconds=(60,))), "2 values for 1 seconds"),
        (codec.encode(batch(seconds=(60, 2**40))), "future"),
        (codec.encode(batch(metric="task.nope")), "not a metric"),
        (
            codec.encode(SampleBatch("task", batch().series + batch(dimensions=DIMENSIONS | {"instance": "b"}).series)),
            "mixes the reporters",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_with_its_cause(message, cause):
    with pytest.raises(BadInput, match=cause):
        codec.decode(topics.SAMPLES, message, "here")
