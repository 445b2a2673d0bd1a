import dataclasses
import re

import pytest

from batchscope.runtime import settings
from batchscope.schemas.errors import WrongUsage

SECRET = "hunter2"
URLS = {"elasticsearch", "influxdb", "kibana", "schema_registry"}


def test_no_secret_is_in_the_settings_as_text():
    names = {field.name for field in dataclasses.fields(settings.Settings)}
    secrets = {name for name in names if re.search(r"(password|token|api_key|keys)$", name)}
    assert {"kafka_password", "influxdb_token", "slurm_listen_password", "serve_keys", "kibana_api_key"} < secrets
    assert SECRET not in repr(settings.Settings(**dict.fromkeys(secrets | URLS, SECRET)))


def test_any_setting_can_come_from_a_file(tmp_path, monkeypatch):
    (tmp_path / "password").write_bytes(b" two words \r\n")
    (tmp_path / "keys").write_text('{"grafana": "abc"}\n')
    (tmp_path / "a.toml").write_text(f'kafka_password = "weaker"\nserve_keys_file = "{tmp_path}/keys"\n')
    monkeypatch.setenv("BATCHSCOPE_KAFKA_PASSWORD_FILE", str(tmp_path / "password"))
    loaded = settings.load(tmp_path / "a.toml")
    assert (loaded.kafka_password, loaded.serve_keys) == (" two words ", {"grafana": "abc"})


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"KAFKA_PASSWORD_FILE": SECRET}, "cannot read the file"),
        ({"KAFKA_PASSWORD_FILE": "empty"}, "is empty"),
        ({"KAFKA_PASSWORD_FILE": "pem", "KAFKA_PASSWORD": SECRET}, "is set as well"),
        ({"KAFKA_PASWORD_FILE": SECRET}, "Did you mean kafka_password_file"),
        ({"KAFKA_KEY_FILE": "pem"}, "PEM text where a path belongs"),
        ({"SERVE_KEYS": SECRET}, "Expected `object`"),
        ({"SERVE_KEYS": f'{{"a": {SECRET}}}'}, "malformed"),
        ({"SCHEMA_REGISTRY": f"me:{SECRET}@host"}, "Expected an http"),
    ],
)
def test_a_mistake_does_not_print_the_secret(tmp_path, monkeypatch, given, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "pem").write_text(f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n")
    for name, value in given.items():
        monkeypatch.setenv(f"BATCHSCOPE_{name}", value)
    with pytest.raises(WrongUsage, match=expected) as raised:
        settings.load()
    assert SECRET not in str(raised.value)
