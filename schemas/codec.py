"""Records to and from Avro messages, in two framings.

Avro's single-object encoding is a marker, the schema's fingerprint, then the datum. Confluent's is a zero byte, the
schema's id in a registry, then the datum.
"""

import io
import json
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

import fastavro
import msgspec
import numpy as np
from fastavro.read import SchemaResolutionError
from fastavro.schema import fingerprint, to_parsing_canonical_form

from batchscope.schemas import reader, samples, topics, writer
from batchscope.schemas.errors import BadInput, UnknownFormat, UnknownName
from batchscope.schemas.statistics import StatBatch
from batchscope.schemas.stream import Record

AVRO_FOLDER = Path(__file__).parent / "avro"
# Every schema that was ever released, as <name>.<number>.avsc, so that its messages stay readable.
FROZEN_FOLDER = AVRO_FOLDER / "frozen"
MARKER = b"\xc3\x01"
HEADER_BYTES = len(MARKER) + 8
# The one byte that MessagePack never uses. The format's version follows it.
PACKED_MARKER = b"\xc1"
REGISTRY_MARKER = b"\0"
REGISTRY_HEADER_BYTES = len(REGISTRY_MARKER) + 4

# The parsed Avro schema that a registry has under an id, if any.
LookUp = Callable[[int], Any | None]


class Schema(NamedTuple):
    header: bytes
    parsed: Any
    write: writer.Writer


def encode(record: Record, schema_id: int | None = None) -> bytes:
    """With the id that a registry gave its schema, in Confluent's framing."""
    if version := topics.of(record).packed_version:
        return PACKED_MARKER + bytes([version]) + msgspec.msgpack.encode(record)
    schema = _current_schema(type(record))
    out = io.BytesIO()
    out.write(schema.header if schema_id is None else REGISTRY_MARKER + schema_id.to_bytes(4))
    schema.write(out, record)
    return out.getvalue()


def decode(topic: topics.Topic, message: bytes | None, place: str, look_up: LookUp | None = None) -> Record:
    """The record in a message of this topic. Raises BadInput unless it is fit for the folds and sinks."""
    assert topic.record is not None
    if topic.packed_version:
        return _unpacked(topic, message or b"", place)
    fix = f"Have its producer write {_file_of(topic.record).name} in Avro's single-object encoding."
    message = message or b""
    stream = io.BytesIO(message)
    if message.startswith(MARKER):
        written_with = _schemas_by_header(topic.record).get(stream.read(HEADER_BYTES))
        if written_with is None:
            cause = f"the schema fingerprint {message[len(MARKER) : HEADER_BYTES].hex()} is not this topic's"
            refuse = BadInput if message[:HEADER_BYTES] in _all_headers() else UnknownFormat
            raise refuse(place, cause, f"If a newer batchscope wrote it, upgrade this one. {fix}")
    elif message.startswith(REGISTRY_MARKER) and len(message) > REGISTRY_HEADER_BYTES:
        written_with = _registered(int.from_bytes(stream.read(REGISTRY_HEADER_BYTES)), look_up, place)
    else:
        raise BadInput(place, "the message does not start with Avro's single-object marker", fix)
    current = _current_schema(topic.record).parsed
    if topic.record is StatBatch and written_with is current and (batch := reader.statistics(message, stream.tell())):
        check(batch, place)
        return batch
    try:
        plain = fastavro.schemaless_reader(stream, written_with, None if written_with is current else current)
        record: Record = msgspec.convert(plain, topic.record, builtin_types=(bytes,), dec_hook=_to_array)
    except SchemaResolutionError as error:
        raise BadInput(place, "the message's schema does not resolve to this topic's", fix) from error
    # Garbled bytes surface as almost any exception: EOFError, IndexError, UnicodeDecodeError, MemoryError...
    except Exception as error:
        raise BadInput(place, f"the message is cut short or garbled ({type(error).__name__})", fix) from error
    if stream.tell() != len(message):
        raise BadInput(place, "the message has bytes after its record", fix)
    check(record, place)
    return record


def check(record: Record, place: str, clock: Callable[[], float] = time.time) -> None:
    """Raises BadInput for a record that has the right types and the wrong content."""
    topic = topics.of(record)
    fault = topic.fault
    if topic is topics.SAMPLES:
        fault = partial(samples.fault, clock=clock)
    if fault and (cause := fault(record)):
        refuse = UnknownFormat if isinstance(cause, UnknownName) else BadInput
        raise refuse(place, str(cause), "Correct it at the source and send it again.")


def schema_text(topic: topics.Topic) -> str:
    assert topic.record is not None
    return _file_of(topic.record).read_text(encoding="utf-8")


def _unpacked(topic: topics.Topic, message: bytes, place: str) -> Record:
    assert topic.record is not None and topic.packed_version is not None
    fix = "Let nothing but batchscope write to this topic."
    if len(message) < 2 or not message.startswith(PACKED_MARKER):
        raise BadInput(place, "the message does not start with batchscope's marker", fix)
    if message[1] > topic.packed_version:
        cause = f"the message has format {message[1]}, and this release reads up to {topic.packed_version}"
        raise UnknownFormat(place, cause, "Upgrade batchscope.")
    try:
        record: Record = msgspec.msgpack.decode(memoryview(message)[2:], type=topic.record)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(place, f"the message is cut short or garbled ({error})", fix) from error
    check(record, place)
    return record


def _registered(schema_id: int, look_up: LookUp | None, place: str) -> Any:
    if look_up is None:
        cause = "the message seems to have Confluent's framing, and no schema registry is set"
        raise BadInput(place, cause, "Set schema_registry as its producer has it.")
    if (schema := look_up(schema_id)) is None:
        cause = f"the schema registry has no Avro schema with the id {schema_id}"
        raise BadInput(place, cause, "Set schema_registry as its producer has it.")
    return schema


def _to_array(array_type: Any, values: list[float]) -> Any:
    return np.array(values, dtype=_dtype_of(array_type))


@cache
def _dtype_of(array_type: Any) -> Any:
    return get_args(get_args(array_type)[1])[0]


@cache
def _file_of(record_type: type[Record]) -> Path:
    topic = next(topic for topic in topics.PUBLIC if topic.record is record_type)
    return AVRO_FOLDER / f"{topic.name.replace('-', '_')}.avsc"


@cache
def _current_schema(record_type: type[Record]) -> Schema:
    definition = json.loads(_file_of(record_type).read_bytes())
    return Schema(_header(definition), fastavro.parse_schema(definition), writer.for_schema(definition))


@cache
def _schemas_by_header(record_type: type[Record]) -> dict[bytes, Any]:
    frozen = (json.loads(path.read_bytes()) for path in FROZEN_FOLDER.glob(f"{_file_of(record_type).stem}.*.avsc"))
    current = _current_schema(record_type)
    return {_header(each): fastavro.parse_schema(each) for each in frozen} | {current.header: current.parsed}


@cache
def _all_headers() -> set[bytes]:
    return {header for topic in topics.PUBLIC for header in _schemas_by_header(topic.record)}


def _header(definition: Any) -> bytes:
    return MARKER + bytes.fromhex(fingerprint(to_parsing_canonical_form(definition), "CRC-64-AVRO"))
