"""Against a stub of the registry, with Confluent's own serializers as the judges of the framing."""

import json
import socket
import ssl
import sys

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from msgspec import structs

from batchscope.runtime.kafka import client
from batchscope.runtime.kafka.registry import Registry, registry_of
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, topics
from batchscope.schemas.errors import BatchscopeError, Unavailable, WrongUsage
from batchscope.schemas.jobs import FinishedJob
from tests.support.certificates import Authority
from tests.support.registry import StubRegistry

JOB = FinishedJob(id="c/1#5", revision=7, in_totals=True, cluster="c", scheduler="slurm", job="1", status="failed")
CONTEXT = SerializationContext("p.jobs.v1", MessageField.VALUE)
SCHEMA = codec.schema_text(topics.JOBS)


@pytest.fixture
def stub():
    with StubRegistry() as server:
        yield server


def decoded(url, *values):
    messages = [(topics.JOBS, client.Message("p.jobs.v1", 0, 0, 0, None, value)) for value in values]
    return client.decode_all(messages, Settings(schema_registry=url))


def test_confluents_deserializer_reads_our_message(stub):
    message = codec.encode(JOB, registry_of(Settings(schema_registry=stub.url)).register("p.jobs.v1", SCHEMA))
    assert AvroDeserializer(SchemaRegistryClient({"url": stub.url}))(message, CONTEXT) == structs.asdict(JOB)
    assert stub.subjects == {"p.jobs.v1-value"}


def test_both_framings_are_read_and_so_is_a_newer_schema_from_the_registry(stub):
    newer = json.loads(SCHEMA)
    newer["fields"].insert(0, {"name": "colour", "type": "string", "default": ""})
    serialize = AvroSerializer(SchemaRegistryClient({"url": stub.url}), json.dumps(newer))
    theirs = serialize(structs.asdict(JOB) | {"colour": "red"}, CONTEXT)
    assert decoded(stub.url, theirs, codec.encode(JOB)) == ([JOB, JOB], [])


def test_an_unknown_id_or_a_foreign_schema_is_a_dead_letter(stub):
    stub.schemas += ['syntax = "proto3";', codec.schema_text(topics.SAMPLES)]
    bad = [codec.encode(JOB, schema_id) for schema_id in (1, 2, 3, 2**32 - 1)]
    records, letters = decoded(stub.url, *bad, codec.encode(JOB))
    assert (records, [letter.value for letter in letters]) == ([JOB], bad)
    assert "does not resolve" in letters[1].reason


def test_without_the_setting_a_dead_letter_names_it():
    assert "schema_registry" in decoded(None, codec.encode(JOB, 1))[1][0].fix


@pytest.mark.parametrize("status", [401, 404, 503])
def test_a_failing_registry_is_an_outage_and_the_message_is_read_after_it(stub, status):
    stub.schemas.append(SCHEMA)
    stub.failing = status
    with pytest.raises(Unavailable, match="schema registry at"):
        decoded(stub.url, codec.encode(JOB, 1))
    stub.failing = None
    assert decoded(stub.url, codec.encode(JOB, 1)) == ([JOB], [])


def test_an_unreachable_registry_is_an_outage_that_shows_no_password():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable) as raised:
            decoded(f"http://ann:hunter2@127.0.0.1:{deaf.getsockname()[1]}", codec.encode(JOB, 1))
    assert "hunter2" not in str(raised.value)


def test_a_refused_schema_is_not_waited_for(stub):
    stub.failing = 409
    with pytest.raises(BatchscopeError, match="refused the schema") as raised:
        Registry(stub.url, 5).register("p.jobs.v1", SCHEMA)
    assert not isinstance(raised.value, Unavailable)


def test_a_missing_extra_is_named(stub, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka.schema_registry", None)
    with pytest.raises(WrongUsage, match=r"\[registry\]"):
        Registry(stub.url, 5)


@pytest.mark.parametrize("password", ["a/b", "a#b", "a,b", "p@ss:w?rd"])
def test_a_password_reaches_the_registry_whole_from_the_url_or_the_settings(stub, password):
    in_url = stub.url.replace("//", f"//ann:{password}@")
    for given in (
        {"schema_registry": in_url},
        {"schema_registry": f"{in_url}, {stub.url}"},
        {"schema_registry": stub.url, "schema_registry_user": "ann", "schema_registry_password": password},
    ):
        assert registry_of(Settings(**given)).register("p.jobs.v1", SCHEMA) == 1
    assert stub.logins == {f"ann:{password}"}


def test_a_registry_with_the_sites_own_ca_is_trusted_only_once_that_is_named(tmp_path):
    authority, tls = Authority(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*authority.issue("registry"))
    with StubRegistry(tls) as stub:
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            registry_of(Settings(schema_registry=stub.url)).register("p.jobs.v1", SCHEMA)
        trusting = Settings(schema_registry=stub.url, schema_registry_ca=authority.ca)
        assert registry_of(trusting).register("p.jobs.v1", SCHEMA) == 1
