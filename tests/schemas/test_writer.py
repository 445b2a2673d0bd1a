import json
from io import BytesIO

import fastavro
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchscope.schemas import codec, topics, writer
from batchscope.schemas.history import HistoryBatch
from batchscope.schemas.job import Job
from batchscope.schemas.jobs import FinishedJob
from batchscope.schemas.samples import SampleBatch, Series
from batchscope.schemas.slurm_jobs import SlurmJobBatch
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


@pytest.mark.parametrize("kind", [Job, FinishedJob, SlurmJobBatch, HistoryBatch])
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_records_of_plain_values_are_written_as_fastavro_does(kind, data):
    record = data.draw(values_of(msgspec.inspect.type_info(kind)))
    assert_as_fastavro(json.loads(codec.schema_text(topics.of(record))), record)


def values_of(kind):
    match kind:
        case msgspec.inspect.StructType():
            return st.builds(kind.cls, **{field.name: values_of(field.type) for field in kind.fields})
        case msgspec.inspect.UnionType():
            return st.one_of(*map(values_of, kind.types))
        case msgspec.inspect.CollectionType():
            return st.lists(values_of(kind.item_type), max_size=2)
    plain = {"Int": st.integers(-(2**63), 2**63 - 1), "Float": st.floats(), "Str": st.text(max_size=5)}
    return (plain | {"Bool": st.booleans(), "None": st.none()})[type(kind).__name__.removesuffix("Type")]


def assert_as_fastavro(schema, record):
    ours, theirs = BytesIO(), BytesIO()
    writer.for_schema(schema)(ours, record)
    fastavro.schemaless_writer(theirs, schema, writer.to_plain(record))
    assert ours.getvalue() == theirs.getvalue()
