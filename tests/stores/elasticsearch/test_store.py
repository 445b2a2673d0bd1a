import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from batchscope.query.statistics import query
from batchscope.runtime.settings import Settings
from batchscope.schemas.documents import Collection, Document
from batchscope.schemas.errors import BatchscopeError, Unavailable, WrongUsage
from batchscope.stores.elasticsearch import indices
from batchscope.stores.elasticsearch.store import ElasticsearchStore
from deploy.local import OpenSearch
from deploy.local.network import free_port
from tests.support.stores import T0, batch, rest, search_store

THINGS = Collection("things", {"size": "long"}, {"ad": "keyword"})


@pytest.fixture
def store(opensearch, prefix):
    with search_store(opensearch.url, prefix) as opened:
        yield opened


@pytest.fixture
def refusing_proxy():
    """The local servers have no authentication, and give no 5xx on demand."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            server.seen = (self.path, self.headers["authorization"])
            self.send_error(server.status)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_reading_creates_nothing(store, opensearch, prefix):
    assert store.get(THINGS, ["a"]) == list(store.find(THINGS, {})) == list(query(store, "task.rss_bytes")) == []
    assert rest(f"{opensearch.url}/{prefix}*") == {}
    assert prefix not in str(rest(f"{opensearch.url}/_index_template"))


def test_statistics_are_found_by_date_and_plain_names(store, opensearch, prefix):
    before = int(time.time())
    rows = [(["c", "7"], minute, 2, {"task.rss_bytes": [1, 2]}) for minute in (T0, T0 + 3600)]
    store.put_statistics([batch(["cluster", "job"], rows)])
    rest(f"{opensearch.url}/{prefix}-*/_refresh", "POST")
    text = 'job:7 AND level:"cluster+job" AND metrics.task.rss_bytes.avg:>1 AND @timestamp:[2024-03-04 TO *]'
    found = rest(f"{opensearch.url}/{prefix}-*/_search", "POST", {"query": {"query_string": {"query": text}}})
    [hit] = found["hits"]["hits"]
    assert hit["_index"] == f"{prefix}-statistics-v1-2024.03.04"
    assert hit["_source"]["written_at"] >= before


def test_an_open_object_stops_growing_and_loses_nothing(store, opensearch, prefix, monkeypatch):
    monkeypatch.setattr(indices, "MAX_OPEN_KEYS", 3)
    documents = [Document(str(n), 1, {"ad": {f"k{n}": "v", f"l{n}": n}}) for n in range(3)]
    for document in documents:
        assert store.put(THINGS, [document]) == []
    assert sorted(store.find(THINGS, {})) == documents
    index = f"{opensearch.url}/{prefix}-things-v1"
    [mapping] = rest(f"{index}/_mapping").values()
    assert set(mapping["mappings"]["properties"]["ad"]["properties"]) == {"k0", "l0", "k1"}
    assert rest(f"{index}/_count?q=ad.k1:v")["count"] == 1


def test_a_field_of_a_later_release_is_added_to_an_existing_index(store, opensearch, prefix):
    store.put(THINGS, [Document("old", 1, {"ad": {"k": "v"}})])
    later = Collection("things", {"size": "long", "user": "keyword"}, THINGS.open_objects)
    with closing(ElasticsearchStore(Settings(elasticsearch=opensearch.url, prefix=prefix))) as upgraded:
        upgraded.put(later, [Document("new", 1, {"user": "ann"})])
        assert [document.id for document in upgraded.find(later, {"user": "ann"})] == ["new"]


def test_a_wrong_type_is_a_dead_letter_and_a_blocked_index_is_not(store, opensearch, prefix):
    [refused] = store.put(THINGS, [Document("bad", 1, {"size": "many"}), Document("good", 1, {"size": 1})])
    assert refused.origin.endswith("/bad")
    assert "size" in refused.reason
    index, later = f"{opensearch.url}/{prefix}-things-v1", [Document("later", 1, {})]
    for block in ("read_only_allow_delete", "write"):
        rest(f"{index}/_settings", "PUT", {f"index.blocks.{block}": True})
        with pytest.raises(Unavailable, match="cluster_block_exception"):
            store.put(THINGS, later)
        rest(f"{index}/_settings", "PUT", {f"index.blocks.{block}": None})
    rest(f"{index}/_close", "POST")
    with pytest.raises(Unavailable, match="closed"):
        store.put(THINGS, later)
    rest(f"{index}/_open", "POST")
    store.put(THINGS, later)
    assert sorted(document.id for document in store.find(THINGS, {})) == ["good", "later"]


def test_a_request_that_is_too_large_is_split(start_server, prefix):
    server = start_server(OpenSearch(["http.max_content_length: 100kb"]))
    documents = [Document(str(n), 1, {"pad": "x" * (150_000 if n == 3 else 30_000)}) for n in range(10)]
    with search_store(server.url, prefix) as store:
        [refused] = store.put(THINGS, documents)
        assert "too large" in refused.reason
        assert sorted(store.find(THINGS, {})) == documents[:3] + documents[4:]


@pytest.mark.parametrize(("status", "kind"), [(401, BatchscopeError), (429, Unavailable), (502, Unavailable)])
def test_credentials_are_sent_and_not_printed(refusing_proxy, status, kind):
    refusing_proxy.status = status
    settings = Settings(elasticsearch=f"http://Aladdin:open%20sesame@127.0.0.1:{refusing_proxy.server_port}/search/")
    with closing(ElasticsearchStore(settings)) as store, pytest.raises(BatchscopeError, match=str(status)) as raised:
        store.get(THINGS, ["a"])
    assert raised.type is kind
    # The example in RFC 7617.
    assert refusing_proxy.seen == ("/search/batchscope-things-v1/_mget", "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==")
    assert "sesame" not in f"{raised.value} {settings}"


def test_a_wrong_address_is_one_line_without_the_password():
    port = free_port()
    with pytest.raises(Unavailable, match=rf"^http://127.0.0.1:{port}: cannot reach it \(Connection refused\)"):
        ElasticsearchStore(Settings(elasticsearch=f"me:se/cr#et@127.0.0.1:{port}")).get(THINGS, ["a"])
    with pytest.raises(WrongUsage) as raised:
        ElasticsearchStore(Settings(elasticsearch="http://me:secret"))
    assert "secret" not in str(raised.value)
