"""Records to and from Avro's single-object encoding: a marker, the schema's fingerprint, then the datum."""

import io
import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, get_args

import fastavro
import msgspec
import numpy as np
from fastavro.schema import fingerprint, to_parsing_canonical_form

from batchscope.schemas import topics, writer
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Record

AVRO_FOLDER = Path(__file__).parent / "avro"
MARKER = b"\xc3\x01"
HEADER_BYTES = len(MARKER) + 8


class Schema(NamedTuple):
    header: bytes
    parsed: Any
    write: writer.Writer


def encode(record: Record) -> bytes:
    schema = _current_schema(type(record))
    out = io.BytesIO()
    out.write(schema.header)
    schema.write(out, record)
    return out.getvalue()


def decode(topic: topics.Topic, message: bytes | None, place: str) -> Record:
    """The record in a message of this topic. Raises BadInput unless it is fit for the folds and sinks."""
    assert topic.record is not None
    fix = f"Have its producer write {_file_of(topic.record).name} in Avro's single-object encoding."
    if not message or not message.startswith(MARKER):
        raise BadInput(place, "the message does not start with Avro's single-object marker", fix)
    schema = _current_schema(topic.record)
    if message[:HEADER_BYTES] != schema.header:
        cause = f"the schema fingerprint {message[len(MARKER) : HEADER_BYTES].hex()} is not this topic's"
        raise BadInput(place, cause, f"If a newer batchscope wrote it, upgrade this one. {fix}")
    stream = io.BytesIO(message)
    stream.seek(HEADER_BYTES)
    try:
        plain = fastavro.schemaless_reader(stream, schema.parsed)
        record: Record = msgspec.convert(plain, topic.record, builtin_types=(bytes,), dec_hook=_to_array)
    # Garbled bytes surface as almost any exception: EOFError, IndexError, UnicodeDecodeError, MemoryError...
    except Exception as error:
        raise BadInput(place, f"the message is cut short or garbled ({type(error).__name__})", fix) from error
    if stream.tell() != len(message):
        raise BadInput(place, "the message has bytes after its record", fix)
    check(record, place)
    return record


def check(record: Record, place: str) -> None:
    """Raises BadInput for a record that has the right types and the wrong content."""
    topic = topics.of(record)
    if topic.fault and (cause := topic.fault(record)):
        raise BadInput(place, cause, "Correct it at the source and send it again.")


def _to_array(array_type: Any, values: list[float]) -> Any:
    return np.array(values, dtype=_dtype_of(array_type))


@cache
def _dtype_of(array_type: Any) -> Any:
    return get_args(get_args(array_type)[1])[0]


def _file_of(record_type: type[Record]) -> Path:
    topic = next(topic for topic in topics.PUBLIC if topic.record is record_type)
    return AVRO_FOLDER / f"{topic.name.replace('-', '_')}.avsc"


@cache
def _current_schema(record_type: type[Record]) -> Schema:
    definition = json.loads(_file_of(record_type).read_text())
    digest = fingerprint(to_parsing_canonical_form(definition), "CRC-64-AVRO")
    return Schema(MARKER + bytes.fromhex(digest), fastavro.parse_schema(definition), writer.for_schema(definition))
