"""Writes the same bytes as fastavro, but columns of numbers straight from numpy, without a Python object for each.

An optional record is also written directly: to choose a union's branch, fastavro validates all that the record holds.
So is a record of plain values, such as a job's, which is ten times as quick without that choice for each field.
Only the records, maps and arrays that lead to these are walked here. All else is fastavro's to write.
"""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from io import BytesIO
from operator import attrgetter
from typing import Any

import fastavro
import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchscope.schemas.arrays import Integers

Writer = Callable[[BytesIO, Any], object]

END_OF_BLOCKS = b"\0"
# The branches of a union that starts with "null".
NULL, SECOND_BRANCH = b"\0", b"\2"
# Below this, numpy's cost per call outweighs its speed.
SHORT_COLUMN = 24
_STRINGS = {"type": "array", "items": "string"}


def to_plain(value: Any) -> Any:
    """As dicts, lists and scalars."""
    return msgspec.to_builtins(value, builtin_types=(bytes,), enc_hook=lambda array: array.tolist())


def for_schema(definition: Any) -> Writer:
    """Columns in a type that is referred to by name take fastavro's slower way."""
    return _writer(fastavro.parse_schema(definition), {})


def _writer(schema: Any, named: dict[str, Any]) -> Writer:
    if schema == "string":
        return _write_string
    if schema == _STRINGS:
        return lambda out, texts: out.write(_strings(texts))
    if schema == {"type": "array", "items": _STRINGS}:
        return lambda out, lists: out.write(_block_start(len(lists)) + b"".join(map(_strings, lists)) + END_OF_BLOCKS)
    if _is_optional_record(schema):
        return partial(_write_optional, _writer(schema[1], named))
    if _is_flat_record(schema):
        # A later field may refer to this record by name.
        fastavro.parse_schema({key: schema[key] for key in ("type", "name", "fields")}, named)
        return _flat_writer(schema["fields"])
    if not _is_walked(schema):
        # fastavro keeps a parsed schema, and the names that it refers to, only for a record.
        holder = {"type": "record", "name": f"Holder{len(named)}", "fields": [{"name": "value", "type": schema}]}
        parsed = fastavro.parse_schema(holder, named)
        return lambda out, value: fastavro.schemaless_writer(out, parsed, {"value": to_plain(value)})
    if schema["type"] == "record":
        return partial(_write_record, [(field["name"], _writer(field["type"], named)) for field in schema["fields"]])
    if schema["type"] == "map":
        return partial(_write_map, _writer(schema["values"], named))
    if schema["items"] == "double":
        return _write_doubles
    return _write_longs if schema["items"] == "long" else partial(_write_array, _writer(schema["items"], named))


def _is_optional_record(schema: Any) -> bool:
    match schema:
        case ["null", {"type": "record"}]:
            return True
    return False


def _is_walked(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return _is_optional_record(schema)
    inner = [schema.get("items"), schema.get("values"), *(field["type"] for field in schema.get("fields", ()))]
    return schema.get("items") in ("double", "long") or _is_flat_record(schema) or any(map(_is_walked, inner))


def _is_flat_record(schema: Any) -> bool:
    """Whether it has only plain values, some of them optional. A record of columns has none that is."""
    types = [field["type"] for field in schema.get("fields", ())] if isinstance(schema, dict) else []
    return len(types) > 1 and all(map(_packer, types)) and any(isinstance(each, list) for each in types)


def _packer(schema: Any) -> Callable[[Any], bytes] | None:
    """For a value that is not null."""
    match schema:
        case str(name):
            return _PLAIN.get(name)
        case ["null", str(name)] if name in _PLAIN:
            pack = _PLAIN[name]
            return lambda value: SECOND_BRANCH + pack(value)
        case {"type": "array", "items": str(name)} if name in _PLAIN:
            pack = _PLAIN[name]
            return lambda items: _block_start(len(items)) + b"".join(map(pack, items)) + END_OF_BLOCKS
        case {"type": "array", "items": {"type": "record"}}:
            return lambda items: _by_fastavro(schema, items) if items else END_OF_BLOCKS
    return None


def _by_fastavro(schema: Any, value: Any) -> bytes:
    out = BytesIO()
    fastavro.schemaless_writer(out, schema, to_plain(value))
    return out.getvalue()


def _flat_writer(fields: list[Any]) -> Writer:
    values = attrgetter(*(field["name"] for field in fields))
    packers: list[Any] = [(_packer(field["type"]), isinstance(field["type"], list)) for field in fields]

    def write(out: BytesIO, record: Any) -> None:
        pairs = zip(packers, values(record), strict=True)
        out.write(b"".join([NULL if value is None and optional else pack(value) for (pack, optional), value in pairs]))

    return write


def _write_record(fields: list[tuple[str, Writer]], out: BytesIO, record: Any) -> None:
    for name, write in fields:
        write(out, getattr(record, name))


def _write_optional(write: Writer, out: BytesIO, record: Any) -> None:
    out.write(_long(record is not None))
    if record is not None:
        write(out, record)


def _write_map(write: Writer, out: BytesIO, values: dict[str, Any]) -> None:
    out.write(_block_start(len(values)))
    for key, value in values.items():
        _write_string(out, key)
        write(out, value)
    out.write(END_OF_BLOCKS)


def _write_array(write: Writer, out: BytesIO, items: list[Any]) -> None:
    out.write(_block_start(len(items)))
    for item in items:
        write(out, item)
    out.write(END_OF_BLOCKS)


def _write_string(out: BytesIO, text: str) -> None:
    out.write(_string(text))


def _strings(texts: Sequence[str]) -> bytes:
    return _block_start(len(texts)) + b"".join(map(_name, texts)) + END_OF_BLOCKS


@lru_cache(maxsize=50_000)
def _name(text: str) -> bytes:
    """The same dimensions come again and again."""
    return _string(text)


def _string(text: str) -> bytes:
    encoded = text.encode()
    return _long(len(encoded)) + encoded


def _write_doubles(out: BytesIO, column: ArrayLike) -> None:
    values = np.asarray(column, dtype="<f8")
    out.write(_block_start(len(values)) + values.tobytes() + END_OF_BLOCKS)


def _write_longs(out: BytesIO, column: ArrayLike) -> None:
    values = np.asarray(column, dtype=np.int64)
    packed = b"".join(map(_long, values.tolist())) if len(values) < SHORT_COLUMN else _longs(values)
    out.write(_block_start(len(values)) + packed + END_OF_BLOCKS)


def _block_start(count: int) -> bytes:
    return _long(count) if count else b""


def _long(value: int) -> bytes:
    """Zig-zag, then seven bits a byte, the lowest first. The top bit says that more follow."""
    rest = (value << 1) ^ (value >> 63)
    if rest <= 0x7F:
        return rest.to_bytes()
    packed = bytearray()
    while rest > 0x7F:
        packed.append(rest & 0x7F | 0x80)
        rest >>= 7
    packed.append(rest)
    return bytes(packed)


def _longs(values: Integers) -> bytes:
    rest: NDArray[Any] = ((values << 1) ^ (values >> 63)).view(np.uint64)
    width = max(1, -(-int(rest.max()).bit_length() // 7))
    packed = np.empty((len(values), width), dtype=np.uint8)
    needed = np.ones((len(values), width), dtype=bool)
    for place in range(width - 1):
        low, rest = rest.astype(np.uint8), rest >> 7
        more = rest != 0
        packed[:, place] = low & 0x7F | more.view(np.uint8) << 7
        needed[:, place + 1] = more
    packed[:, -1] = rest
    return (packed if needed.all() else packed[needed]).tobytes()


_PLAIN: dict[str, Callable[[Any], bytes]] = {
    "string": _string,
    "long": _long,
    "double": struct.Struct("<d").pack,
    "boolean": struct.Struct("?").pack,
}
