from batchscope.consumers.revisions import Revisions


def test_a_revision_is_remembered_for_an_hour_and_then_forgotten():
    now = 0
    revisions = Revisions(lambda: now)
    now = 3599
    assert revisions.admit("seen again", 5)
    assert revisions.admit("left alone", 5)
    now = 7198
    assert [revisions.admit("seen again", revision) for revision in (4, 5, 6, 5)] == [False, True, True, False]
    now = 10_798
    assert not revisions.admit("seen again", 5)
    assert revisions.admit("left alone", 1)
