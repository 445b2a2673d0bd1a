"""The public schemas may change only in ways that old readers and old data survive. Apache's own library judges."""

import io
import json
import shutil
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

import avro.schema
import fastavro
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType
from fastavro.schema import fingerprint, to_parsing_canonical_form
from msgspec import structs

from batchscope.schemas import codec, topics
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.jobs import FinishedJob

each_topic = pytest.mark.parametrize("topic", topics.PUBLIC, ids=lambda topic: topic.name)


def current(topic):
    return json.loads(codec.schema_text(topic))


def frozen(topic):
    paths = codec.FROZEN_FOLDER.glob(f"{topic.name.replace('-', '_')}.*.avsc")
    return [json.loads(path.read_bytes()) for path in paths]


def breaks(old, new):
    """Who would not survive the change."""
    old, new = (avro.schema.parse(json.dumps(each)) for each in (old, new))
    return {
        victim
        for victim, reader, writer in (("old data", new, old), ("old readers", old, new))
        if ReaderWriterCompatibilityChecker().get_compatibility(reader, writer).compatibility
        is not SchemaCompatibilityType.compatible
    }


def records_in(schema):
    if isinstance(schema, dict):
        if schema.get("type") == "record":
            yield schema
        schema = list(schema.values())
    if isinstance(schema, list):
        for inner in schema:
            yield from records_in(inner)


@each_topic
def test_the_schema_is_frozen_and_readable_both_ways_with_every_released_one(topic):
    released = frozen(topic)
    forms = map(to_parsing_canonical_form, released)
    assert to_parsing_canonical_form(current(topic)) in forms, "Copy it to frozen/ under the next number."
    for old in released:
        assert breaks(old, current(topic)) == set()


@pytest.mark.parametrize(
    ("name", "field", "victims"),
    [
        ("added", {"type": "string", "default": ""}, set()),
        ("added", {"type": "string"}, {"old data"}),
        ("min", None, {"old readers"}),
        ("min", {"type": {"type": "array", "items": "string"}}, {"old data", "old readers"}),
        ("min", {"type": ["null", {"type": "array", "items": "double"}]}, {"old readers"}),
        ("count", {"type": {"type": "array", "items": "double"}}, {"old readers"}),
        ("count", {"type": {"type": "array", "items": "int"}}, {"old data"}),
    ],
)
def test_a_harmful_change_is_caught_even_in_a_nested_record(name, field, victims):
    changed = current(topics.STATISTICS)
    columns = next(record for record in records_in(changed) if record["name"] == "MetricColumns")
    columns["fields"] = [kept for kept in columns["fields"] if kept["name"] != name]
    columns["fields"] += [{"name": name, **field}] if field else []
    assert breaks(current(topics.STATISTICS), changed) == victims


@each_topic
def test_every_record_and_field_has_a_doc(topic):
    records = list(records_in(current(topic)))
    assert records
    assert [each["name"] for record in records for each in (record, *record["fields"]) if not each.get("doc")] == []


def avro_shape(schema):
    match schema.type:
        case "record":
            return {field.name: avro_shape(field.type) for field in schema.fields}
        case "union":
            return ("union", *sorted((avro_shape(each) for each in schema.schemas), key=str))
        case "array":
            return ("array", avro_shape(schema.items))
        case "map":
            return ("map", avro_shape(schema.values))
        case "enum":
            return ("enum", *sorted(schema.symbols))
    return "long" if schema.type == "int" else schema.type


SIMPLE = {str: "string", int: "long", float: "double", bool: "boolean", bytes: "bytes", NoneType: "null"}
SIMPLE |= {Integers: ("array", "long"), Floats: ("array", "double")}


def python_shape(hint):
    origin, inner = get_origin(hint), get_args(hint)
    if hint in SIMPLE:
        return SIMPLE[hint]
    if origin in (Union, UnionType):
        return ("union", *sorted(map(python_shape, inner), key=str))
    if origin in (list, tuple):
        return ("array", python_shape(inner[0]))
    if origin is dict:
        return ("map", python_shape(inner[1]))
    if origin is Literal:
        return ("enum", *sorted(inner))
    return {field.name: python_shape(field.type) for field in structs.fields(hint)}


@each_topic
def test_the_record_and_its_schema_have_the_same_fields_and_types(topic):
    assert python_shape(topic.record) == avro_shape(avro.schema.parse(codec.schema_text(topic)))


def test_a_message_of_an_earlier_schema_is_read_by_its_fingerprint(tmp_path, monkeypatch, request):
    earlier = current(topics.JOBS)
    earlier["fields"] = [field for field in reversed(earlier["fields"]) if field["name"] != "gpu_hours"]
    shutil.copytree(codec.FROZEN_FOLDER, tmp_path, dirs_exist_ok=True)
    (tmp_path / "jobs.0.avsc").write_text(json.dumps(earlier))
    monkeypatch.setattr(codec, "FROZEN_FOLDER", tmp_path)
    codec._schemas_by_header.cache_clear()
    request.addfinalizer(codec._schemas_by_header.cache_clear)

    values = {"id": "i", "revision": 3, "in_totals": True, "cluster": "c", "scheduler": "s", "job": "1", "status": "x"}
    fastavro.schemaless_writer(out := io.BytesIO(), earlier, values | {"core_hours": 2.5})
    header = b"\xc3\x01" + bytes.fromhex(fingerprint(to_parsing_canonical_form(earlier), "CRC-64-AVRO"))
    assert codec.decode(topics.JOBS, header + out.getvalue(), "here") == FinishedJob(**values, core_hours=2.5)
