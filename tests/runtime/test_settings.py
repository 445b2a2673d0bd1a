from pathlib import Path

import pytest

from batchscope.runtime import settings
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


def test_every_setting_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert [name for name in settings.Settings.__dataclass_fields__ if f"`{name}`" not in manual] == []
