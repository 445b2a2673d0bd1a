import json

import msgspec
import pytest

from batchscope.schemas import ad_json


@pytest.mark.parametrize(
    "value", [2**63 - 1, -(2**63), 10**400, 1e16, 5e-324, 2.0, True, 'é\n"\\', [{"a": None}]], ids=lambda v: str(v)[:20]
)
def test_a_value_keeps_its_type_and_size(value):
    ad = {"Z": value, "A": 1}
    assert repr(json.loads(ad_json.encode(ad))) == repr(ad)
    assert repr(ad_json.decode(json.dumps(ad))) == repr(ad)


def test_an_integer_of_over_64_bits_costs_only_its_last_digits():
    assert ad_json.decode(ad_json.encode({"Big": 2**70 + 1, "A": 1})) == {"Big": 2.0**70, "A": 1}


@pytest.mark.parametrize("text", ["", "[]", "null", '{"A":NaN}', '{"A":1', '{"A":"\\ud800"}', '{"A":' + "[" * 5000])
def test_anything_but_an_object_is_refused(text):
    with pytest.raises((msgspec.DecodeError, RecursionError)):
        ad_json.decode(text)
