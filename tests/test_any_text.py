"""Whatever a user calls a job, it comes back as that text and acts as nothing else."""

import json
import re
from urllib.parse import unquote

import msgspec
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from batchscope.consumers.graphite.paths import pool_points, statistics_points
from batchscope.consumers.influxdb.lines import statistics_lines
from batchscope.schemas import codec, topics, writer
from batchscope.schemas.documents import Between, Collection, Document, MinuteSelection
from batchscope.schemas.pool_points import PoolPoints
from tests.support.stores import T0, batch, search_store, sqlite_store

seeded = settings(
    max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
SYNTAX = [*"*?%_'\"\\ ,=;./\n\r\0[]{}$", "%0A", "' OR '1'='1", "a OR b", ".*", "--", "null"]
texts = st.lists(st.sampled_from(SYNTAX) | st.text(max_size=3), max_size=4).map("".join)
RSS = "task.rss_bytes"
THINGS = Collection("things", {"user": "keyword"})


def job_rows(*jobs):
    return batch(["cluster", "job"], [(["c", job], T0, 1, {RSS: [number]}) for number, job in enumerate(jobs)])


def filled(kind, text):
    """A value of this type with the text wherever text can go."""
    match kind:
        case msgspec.inspect.StructType():
            return kind.cls(**{field.name: filled(field.type, text) for field in kind.fields})
        case msgspec.inspect.UnionType():
            return filled(next(t for t in kind.types if not isinstance(t, msgspec.inspect.NoneType)), text)
        case msgspec.inspect.ListType():
            return [filled(kind.item_type, text)]
        case msgspec.inspect.VarTupleType():
            return (filled(kind.item_type, text),)
        case msgspec.inspect.DictType():
            return {text: filled(kind.value_type, text)}
        case msgspec.inspect.CustomType():
            return job_rows("j").minute
        case msgspec.inspect.StrType():
            return text
        case msgspec.inspect.BytesType():
            return text.encode()
        case msgspec.inspect.BoolType():
            return True
        case msgspec.inspect.LiteralType():
            return kind.values[0]
    return 1


@pytest.mark.parametrize("topic", topics.PUBLIC, ids=lambda topic: topic.name)
@settings(seeded, max_examples=10)
@given(text=texts)
@example(text="\0é😀\ufeff" * 40)
def test_every_record_survives_the_codec(monkeypatch, topic, text):
    # Most texts are no metric's name, and what is tested here is the encoding.
    monkeypatch.setattr(codec, "check", lambda *_: None)
    record = filled(msgspec.inspect.type_info(topic.record), text)
    assert writer.to_plain(codec.decode(topic, codec.encode(record), "here")) == writer.to_plain(record)


@seeded
@given(texts)
def test_text_adds_no_line_tag_or_level_to_a_graphite_path(text):
    for path, _, _ in statistics_points("clusters.{cluster}", job_rows(text)):
        assert re.fullmatch(r"clusters\.c\.stats\.task\.by_job\.[\w@:%-]+\.rss_bytes\.[a-z]+", path, re.ASCII)
    [(path, _, _)] = pool_points("{cluster}", PoolPoints(text, "pool", T0, {f"users.{text}": 1}))
    assert re.fullmatch(r"[\w@:%-]+\.users\.[^\s;/\0]*", path)


@seeded
@given(texts.filter(bool))
def test_text_is_one_tag_of_one_influxdb_line(text):
    [line] = statistics_lines(job_rows(text), {})
    # By the protocol, a value ends at the first comma, equals sign or space that has no backslash before it.
    found = re.fullmatch(rf"{RSS}\.by_job,cluster=c,job=((?:\\[,= ]|[^,= \n\r])*+) min=\S+ {T0}", line)
    assert unquote(re.sub(r"\\([,= ])", r"\1", found[1])) == text


@pytest.fixture(params=["sqlite", pytest.param("opensearch", marks=pytest.mark.slow)])
def store(request, prefix):
    is_sqlite = request.param == "sqlite"
    with sqlite_store() if is_sqlite else search_store(request.getfixturevalue(request.param).url, prefix) as opened:
        yield opened


@settings(seeded, max_examples=8)
@given(users=st.lists(texts, min_size=4, max_size=8, unique=True))
@example(users=[*SYNTAX, "", "a", "A"])
def test_text_finds_itself_and_nothing_else_in_a_store(store, users):
    # SQLite's JSON functions may end a text at a NUL, as docs/limits.md says.
    users = list(dict.fromkeys(user.replace("\0", "\1") for user in users))
    store.delete_where(THINGS, {})
    store.delete_statistics("task", {})
    assert store.put(THINGS, [Document(json.dumps(user), 0, {"user": user}) for user in users]) == []
    assert store.put_statistics([job_rows(*users)]) == []
    for number, user in enumerate(users):
        for wanted in (user, [user]):
            assert [found.body for found in store.find(THINGS, {"user": wanted})] == [{"user": user}]
        selection = MinuteSelection(RSS, ("cluster", "job"), {"job": [user]}, ("job",), Between())
        assert [(row.keys, row.statistic.sum) for row in store.minutes(selection)] == [((user,), number)]
        assert set(store.dimension_values("task", "job", {}, user)) == {u for u in users if u.startswith(user)}
