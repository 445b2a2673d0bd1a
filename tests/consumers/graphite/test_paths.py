import re

from hypothesis import example, given, settings
from hypothesis.strategies import text

from batchscope.consumers.graphite.paths import node


@settings(derandomize=True, deadline=None)
@given(text(), text())
@example("a.b", "a:b")
@example("a.b", "a_b")
@example("", "%")
@example("é" * 300, "é" * 301)
def test_any_text_is_one_node_of_its_own(one, other):
    assert re.fullmatch(r"[A-Za-z0-9_@:%-]{1,251}", node(one))
    assert (node(one) == node(other)) == (one == other)
