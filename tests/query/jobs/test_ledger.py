from batchscope import embedded
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import Manifest, PollEvent, Section
from tests.support.condor import poll_of
from tests.support.processes import batchscope


def test_a_list_says_that_it_lacks_the_queue_for_as_long_as_a_pool_is_polled_without_whole_ads(tmp_path):
    def said_after(events):
        assert embedded.run(Settings(data=tmp_path), lambda _: [iter(events)]) == []
        return batchscope("jobs", "--all", "--data", tmp_path).stderr

    assert "whole_ads = false" in said_after(
        [PollEvent("mypool", "p", 60, manifest=Manifest([Section("job_sets", [])]))]
    )
    assert "whole_ads = false" in batchscope("job", "1.0", "--data", tmp_path, expect=1).stderr
    assert "whole_ads" not in said_after(poll_of(120, {"s": ["ann"]}))
