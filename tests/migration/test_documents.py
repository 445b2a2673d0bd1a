"""Documents that the release stored with wrong figures."""

from contextlib import closing

import pytest

from batchscope.processors.jobs import condor
from batchscope.producers import stored
from batchscope.producers.condor import files
from batchscope.runtime.settings import Settings
from batchscope.schemas.collections.condor import HISTORY
from batchscope.schemas.history import HistoryBatch
from batchscope.schemas.job_facts import JobFacts
from batchscope.stores.opening import open_store
from tests.support.condor import ads_in, drain, only
from tests.support.processes import batchscope, eventually
from tests.support.release import release

pytestmark = pytest.mark.slow


@pytest.fixture(params=["folder", "opensearch"])
def settings(request, tmp_path, prefix):
    server = request.getfixturevalue("opensearch").url if request.param == "opensearch" else None
    return Settings(data=tmp_path, elasticsearch=server, prefix=prefix)


def test_stored_ads_give_the_facts_of_fresh_ones_and_repair_corrects_their_documents(shared_data, settings):
    where = ["--data", settings.data]
    where += ["--elasticsearch", settings.elasticsearch, "--prefix", settings.prefix] if settings.elasticsearch else []
    inputs = [*(shared_data / "job-faults").glob("condor-*.long"), *(shared_data / "condor").glob("*history.raw")]
    release("run", *inputs, *where)
    items = drain(files.read(inputs, settings))
    fresh = [condor.of_history(settings.cluster, ad) for batch in only(HistoryBatch, items) for ad in batch.ads]
    fresh += [condor.of_queue(settings.cluster, ad) for ad in ads_in(items)]

    def check_facts(store):
        batches = only(JobFacts, [item for step in stored.BEFORE_THE_LEDGER for item in step.read(store, "")])
        found = {(fact.job, fact.run): fact for batch in batches for fact in batch.facts}
        for fact in found.values():
            fact.seen_at = None
        assert found == {(fact.job, fact.run): fact for fact in fresh}

    def figures(store):
        bodies = {each.body["job"].partition("@")[0]: each.body for each in store.find(HISTORY, {})}
        return bodies["201.0"]["core_hours"], bodies["202.0"].get("core_hours"), bodies["204.0"]["badput_core_hours"]

    def check(expected):
        with closing(open_store(settings)) as store:
            check_facts(store)
            assert figures(store) == expected

    eventually(lambda: check((1, 1, 1)), 10)
    assert "corrected the figures" in batchscope("repair", *where).stderr
    eventually(lambda: check((32, None, 0)), 10)
    assert "corrected the figures" not in batchscope("repair", *where).stderr
