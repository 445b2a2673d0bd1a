import pytest

pytest.register_assert_rewrite("tests.support.minutes", "tests.support.processes")
