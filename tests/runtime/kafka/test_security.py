import pytest

from batchscope.runtime.kafka import client
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import WrongUsage
from tests.support.certificates import Authority
from tests.support.secured import MARK


def test_settings_that_cannot_work_are_named_before_any_broker_is_asked(tmp_path):
    authority = Authority(tmp_path)
    certificate, key = authority.issue("me", MARK)
    pair = {"kafka_security": "ssl", "kafka_certificate": certificate, "kafka_key": key}
    for given, expected in [
        ({"kafka": f"me:{MARK}@host:1"}, "takes no credentials"),
        ({"kafka_ca": authority.ca}, "nothing would be encrypted"),
        ({"kafka_password": MARK}, "would not be used"),
        ({"kafka_security": "sasl_ssl", "kafka_user": "me"}, "needs a user and a password"),
        ({"kafka_security": "ssl", "kafka_ca": tmp_path / "none"}, "kafka_ca: .*No such file"),
        ({"kafka_security": "ssl", "kafka_ca": key}, "holds no PEM certificate"),
        (pair, "kafka_key_password"),
        (pair | {"kafka_key_password": f"{MARK}?"}, "kafka_key_password"),
        (pair | {"kafka_key": None}, "Set both"),
        (pair | {"kafka_key": authority.issue("other")[1]}, "no pair"),
    ]:
        with pytest.raises(WrongUsage, match=expected) as raised:
            client.config(Settings(**given))
        assert MARK not in str(raised.value)
