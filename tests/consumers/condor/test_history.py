import json
import logging

import pytest

from batchscope.consumers.condor.history import HistorySink
from batchscope.schemas.collections.condor import HISTORY
from tests.support.history import ended, items_of
from tests.support.reading import search
from tests.support.stores import rest, search_store, sqlite_store


@pytest.fixture
def store(opensearch, prefix):
    with search_store(opensearch.url, prefix) as store:
        yield store


@pytest.fixture
def found(opensearch, prefix):
    def jobs(words):
        rest(f"{opensearch.url}/{prefix}-*/_refresh", "POST")
        return sorted(hit["job"] for hit in search(opensearch.url, f"{prefix}-condor-history-v1", words))

    return jobs


def test_odd_names_letter_case_and_mixed_types_are_all_kept_and_searchable(store, found):
    odd = {"a.b": 1, "a": 2, "": 3, "_id": "x", "n" * 5000: 4, "Huge": 10**30, "Long": "é" * 40_000, "Nested": {"a": 1}}
    ads = [ended(1, RunNumber=4700, **odd), ended(2, RUNNUMBER="x"), ended(3, runnumber=9.5), ended(4, RunNumber=True)]
    assert HistorySink(store).write(items_of(*ads, ended(5, RunNumber=[1, "b"]))) == []
    assert len(found("*")) == 5
    assert found("numbers.runnumber:>10") == ["1.0@s"]
    assert found("numbers.runnumber:<10") == ["3.0@s"]
    assert found("texts.runnumber:x OR flags.runnumber:true") == ["2.0@s", "4.0@s"]


def test_one_users_flood_of_names_leaves_room_for_others_even_across_restarts(store, found):
    for restart in range(5):
        flood = {f"junk_{restart}_{number}": number for number in range(1200)}
        assert HistorySink(store).write(items_of(ended(restart, Owner="mal", **flood))) == []
    HistorySink(store).write(items_of(ended(9, Energy=13.6)))
    assert found("numbers.energy:>13") == ["9.0@s"]
    assert found('other_attributes:"junk_4_7=7"') == ["4.0@s"]


def test_text_in_a_numeric_attribute_of_many_ads_keeps_them_all_and_logs_nothing(store, found, caplog):
    """github.com/dmwm/cms-htcondor-es/pull/200"""
    ads = [ended(0), *(ended(number, RequestMemory="lots", RemoteUserCpu="n/a") for number in range(1, 300))]
    assert HistorySink(store).write(items_of(*ads)) == []
    assert len(found("*")) == 300
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_the_index_may_be_an_alias_without_is_write_index(store, found, opensearch, prefix):
    """github.com/htcondor/htcondor/pull/3453"""
    rest(f"{opensearch.url}/{prefix}-mine", "PUT", {"aliases": {f"{prefix}-condor-history-v1": {}}})
    assert HistorySink(store).write(items_of(ended(Energy=2))) == []
    assert found("numbers.energy:2") == ["1.0@s"]


def test_an_existing_mapping_may_have_unfamiliar_types(store, found, opensearch, prefix):
    """github.com/htcondor/htcondor/pull/4841"""
    theirs = {"where": {"type": "geo_point"}, "numbers": {"properties": {"energy": {"type": "half_float"}}}}
    rest(f"{opensearch.url}/{prefix}-condor-history-v1", "PUT", {"mappings": {"properties": theirs}})
    assert HistorySink(store).write(items_of(ended(Energy=2))) == []
    assert found("numbers.energy:2") == ["1.0@s"]


def test_a_record_that_is_not_json_is_refused_alone_and_a_reused_id_replaces_nothing():
    items = items_of(ended(1), ended(2), ended(2, QDate=5))
    items[0].ads[0].classad = "{"
    with sqlite_store() as store:
        assert len(HistorySink(store).write(items)) == 1
        assert [document.body["job"] for document in store.find(HISTORY, {})] == ["2.0@s", "2.0@s"]


def test_both_stores_keep_the_whole_ad_even_if_its_json_has_line_breaks(store):
    ads = [ended(1, Note="é\n", Nested={"a": [1]}), ended(2)]
    items = items_of(*ads)
    items[0].ads[1].classad = json.dumps(ads[1], indent=1)
    with sqlite_store() as embedded:
        for each in (store, embedded):
            assert HistorySink(each).write(items) == []
            assert [document.body["ad"] for document in each.find(HISTORY, {}, sort=["job"])] == ads
