import json
from io import BytesIO

import fastavro
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from batchscope.schemas import codec, writer
from batchscope.schemas.samples import SampleBatch, Series
from tests.support.condor import DOWN, poll_of

SCHEMA = json.loads((codec.AVRO_FOLDER / "samples.avsc").read_text())

longs = st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-70, 70), max_size=12)
# Repeated, so that some are long enough for the vectorised path.
seconds = st.builds(lambda values, times: np.array(values * times, dtype=np.int64), longs, st.sampled_from([1, 30]))
doubles = st.lists(st.floats(), max_size=4).map(lambda values: np.array(values, dtype=float))
series = st.builds(
    Series, st.dictionaries(st.text(), st.text(), max_size=2), seconds, st.dictionaries(st.text(), doubles, max_size=2)
)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.builds(SampleBatch, st.text(), st.lists(series, max_size=3)))
def test_the_bytes_are_those_that_fastavro_writes(batch):
    assert_as_fastavro(SCHEMA, batch)


def test_an_optional_record_is_written_as_fastavro_does():
    schema = json.loads((codec.AVRO_FOLDER / "ads.avsc").read_text())
    for event in poll_of(60, {"a": ["ann"], "b": DOWN}, slots=["s"]):
        assert_as_fastavro(schema, event)


def assert_as_fastavro(schema, record):
    ours, theirs = BytesIO(), BytesIO()
    writer.for_schema(schema)(ours, record)
    fastavro.schemaless_writer(theirs, schema, writer.to_plain(record))
    assert ours.getvalue() == theirs.getvalue()
