from pathlib import Path
from types import NoneType
from typing import Literal, get_args, get_origin, get_type_hints

import pytest

from batchscope.runtime import settings
from batchscope.schemas.counters import SiteCounter
from batchscope.schemas.errors import WrongUsage


def test_flags_beat_variables_and_variables_beat_the_file(tmp_path, monkeypatch):
    file = tmp_path / "batchscope.toml"
    file.write_text('cluster = "file"\nprefix = "file"\nkafka = "file:1"\ndata = "/srv/x"\n')
    monkeypatch.setenv("BATCHSCOPE_CONFIG", str(file))
    monkeypatch.setenv("BATCHSCOPE_PREFIX", "variable")
    monkeypatch.setenv("BATCHSCOPE_CLUSTER", "variable")
    monkeypatch.setenv("BATCHSCOPE_KAFKA_PARTITIONS", "3")
    loaded = settings.load(cluster="flag", prefix=None)
    assert (loaded.cluster, loaded.prefix, loaded.kafka) == ("flag", "variable", "file:1")
    assert (loaded.kafka_partitions, loaded.data) == (3, Path("/srv/x"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(tmp_path, encoding):
    (tmp_path / "a.toml").write_bytes('cluster = "zürich"\r\n'.encode(encoding))
    assert settings.load(tmp_path / "a.toml").cluster == "zürich"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('clutser = "a"', "a.toml, clutser: there is no setting clutser. Did you mean cluster?"),
        ("kafka_partitions = 0", "a.toml, kafka_partitions: Expected `int` >= 1"),
        ('prefix = "Upper"', "a.toml, prefix: Expected up to 64 lower-case letters"),
        ('job = "2.0"', "an HTCondor job as 12.0@schedd"),
        ("\ncluster = a", "line 2"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, content, message):
    (tmp_path / "a.toml").write_text(content)
    with pytest.raises(WrongUsage) as raised:
        settings.load(tmp_path / "a.toml")
    assert message in str(raised.value)


TYPED = {
    "pool_sections": ("slots,jobs", ("slots", "jobs")),
    "alert_skip_rules": ("bad_node, node_down", ("bad_node", "node_down")),
    "alert_operators": ("a@example.org,b@example.org", ("a@example.org", "b@example.org")),
    "alert_alertmanagers": ("http://a,http://b", ("http://a", "http://b")),
    "alert_addresses": ('{"ann": "a@example.org"}', {"ann": "a@example.org"}),
    "counters": ('[{"name": "all"}]', (SiteCounter(name="all"),)),
    "alert_smtp": ("smtp://mail", "smtp://mail"),
    "alert_from": ("a@example.org", "a@example.org"),
    **dict.fromkeys(("serve_teams", "serve_leaders"), ('{"x": ["ann"]}', {"x": ("ann",)})),
    **dict.fromkeys(("schema_registry", "alert_url", "alert_webhook", "server"), ("http://a", "http://a")),
    "serve_root_path": ("/a", "/a"),
}


@pytest.mark.parametrize(("name", "hint"), get_type_hints(settings.Settings).items(), ids=lambda each: str(each)[:30])
def test_every_setting_can_be_given_as_a_variable(monkeypatch, name, hint):
    kind = get_args(hint)[0] if NoneType in get_args(hint) else hint
    by_kind = {bool: ("false", False), int: ("15", 15), float: ("1" if "share" in name else "7.5",) * 2}
    by_kind |= {
        str: ("15", "15"),
        Path: ("/a", Path("/a")),
        tuple: ("a,b", ("a", "b")),
        dict: ('{"a": "b"}', {"a": "b"}),
    }
    if get_origin(kind) is Literal:
        by_kind[Literal] = str(get_args(kind)[-1]), get_args(kind)[-1]
    text, value = TYPED.get(name) or by_kind[get_origin(kind) or kind]
    monkeypatch.setenv(f"BATCHSCOPE_{name.upper()}", text)
    assert getattr(settings.load(), name) == (float(value) if kind is float else value)
