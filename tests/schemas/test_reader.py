"""The quick reader against fastavro."""

import io
import json

import fastavro
from hypothesis import given, settings
from hypothesis import strategies as st

from batchscope.schemas import codec, reader, topics, writer

SCHEMA = fastavro.parse_schema(json.loads(codec.schema_text(topics.STATISTICS)))
TEXTS = st.lists(st.text(max_size=70), max_size=3)
NUMBERS = st.integers(-(2**62), 2**62 - 1) | st.integers(-70, 70)
LONGS = st.lists(NUMBERS, max_size=3) | st.lists(NUMBERS, min_size=24, max_size=30)
DOUBLES = st.lists(st.floats(allow_nan=False), max_size=3)
COLUMNS = st.fixed_dictionaries({"count": LONGS} | dict.fromkeys(("min", "max", "sum", "total"), DOUBLES))
BATCHES = st.fixed_dictionaries(
    {"family": st.text(), "dimensions": TEXTS, "entities": st.lists(TEXTS, max_size=3)}
    | dict.fromkeys(("entity", "minute", "revision"), LONGS)
    | {"metrics": st.dictionaries(st.text(), COLUMNS, max_size=2), "part": st.text(), "partial": st.booleans()}
)


@settings(max_examples=40, deadline=None)
@given(BATCHES, st.data())
def test_it_reads_what_fastavro_does_or_leaves_the_message_to_it(plain, data):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, SCHEMA, plain)
    message = out.getvalue()
    assert writer.to_plain(reader.statistics(message, 0)) == plain

    at = data.draw(st.integers(0, len(message) - 1))
    assert reader.statistics(message[:at], 0) is None
    garbled = message[:at] + bytes([message[at] ^ data.draw(st.integers(1, 255))]) + message[at + 1 :]
    if batch := reader.statistics(garbled, 0):
        assert repr(writer.to_plain(batch)) == repr(fastavro.schemaless_reader(io.BytesIO(garbled), SCHEMA, None))
