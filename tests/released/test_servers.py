"""Topics, index templates and the release's dashboards, on real servers that each side fills under its own prefix."""

import uuid
from contextlib import ExitStack, closing
from types import SimpleNamespace

import httpx
import pytest
from confluent_kafka.admin import AdminClient, ConfigResource

from tests.released.compare import assert_kept
from tests.released.inputs import AFTER_THE_CAPTURES
from tests.support import dashboards
from tests.support.processes import Deployment, eventually


@pytest.fixture(scope="module")
def sites(old, new, kafka, opensearch, tmp_path_factory):
    with ExitStack() as stack:
        found = {}
        for side in (old, new):
            prefix = f"t{uuid.uuid4().hex[:12]}"
            stack.callback(httpx.delete, f"{opensearch.url}/_index_template/{prefix}-*")
            settings = {"kafka": kafka.bootstrap, "elasticsearch": opensearch.url, "cluster": "mypool"}
            # Graphite has no prefix of its own.
            settings["graphite_namespace"] = f"{prefix}.{{cluster}}"
            found[side] = stack.enter_context(closing(Deployment(tmp_path_factory.mktemp("site"), prefix, **settings)))
            side.run("setup", env=found[side].env)
        yield found


def test_public_topics_keep_their_names_partitions_and_retention(sites, kafka):
    admin = AdminClient({"bootstrap.servers": kafka.bootstrap, "log_level": 0})

    def topics(site):
        found = {}
        for name, topic in admin.list_topics(timeout=30).topics.items():
            if name.startswith(f"{site.prefix}.") and ".internal-" not in name:
                [config] = admin.describe_configs([ConfigResource("topic", name)]).values()
                kept = {key: config.result()[key].value for key in ("retention.ms", "cleanup.policy")}
                found[name.removeprefix(site.prefix)] = kept | {"partitions": len(topic.partitions)}
        return found

    assert_kept(*map(topics, sites.values()))


def test_index_templates_keep_their_fields_and_types(sites, opensearch):
    def templates(site):
        found = httpx.get(f"{opensearch.url}/_index_template/{site.prefix}-*", timeout=60).json()["index_templates"]
        return {
            pattern.removeprefix(site.prefix): each["index_template"]["template"]["mappings"]
            for each in found
            for pattern in each["index_template"]["index_patterns"]
        }

    assert_kept(*map(templates, sites.values()))


@pytest.fixture(scope="module")
def filled(sites, old, inputs, graphite, opensearch):
    """The sites with the captures in them, and each with the *release's* dashboards in its folder."""
    for side, site in sites.items():
        carbon = ("--graphite", f"{graphite.host}:{graphite.pickle_port}", "--backfill")
        side.run("run", *inputs.for_charts, "--host", "--once", *carbon, env=site.env | inputs.env, cwd=site.folder)
        httpx.post(f"{opensearch.url}/{site.prefix}-*/_refresh", timeout=60).raise_for_status()
        old.run("dashboards", "grafana", site.folder / "grafana", "--graphite-url", graphite.url, env=site.env)
    return list(sites.values())


def found_by(board):
    """For each query, the series or the table's columns that have a value."""
    found = {}
    for title, panel in board.panels.items():
        for number, data in enumerate(board.data(title)):
            if panel["type"] == "timeseries":
                names = [series for series, points in data.items() if points]
            else:
                names = [column for row in data.values() for column, value in row.items() if value is not None]
            found[title, number] = dict.fromkeys(names)
    return found


@pytest.mark.parametrize("name", ["pool", "users", "efficiency", "slurm", "hosts", "gpu"])
def test_each_query_of_the_releases_grafana_dashboard_finds_the_same_series(filled, name, monkeypatch):
    if name not in ("hosts", "gpu"):  # these show this machine just now, and a workload that its files date
        monkeypatch.setattr(dashboards, "time", SimpleNamespace(time=lambda: AFTER_THE_CAPTURES))

    def check():
        before, after = (dashboards.Board(site.folder / "grafana", name) for site in filled)
        assert_kept(before.choices, after.choices)
        expected = found_by(before)
        assert all(expected.values()), [query for query, names in expected.items() if not names]
        assert_kept(expected, found_by(after))

    # carbon takes a moment to make its files.
    eventually(check, 60)


def test_the_releases_kibana_views_searches_and_tables_find_the_same(filled, old, opensearch):
    def found(site):
        kibana = dashboards.Kibana(opensearch.url, old.run("dashboards", "kibana", "--print", env=site.env).stdout)
        results = {}
        for (kind, name), saved in kibana.objects.items():
            if kind == "index-pattern":
                names = [(field, *types) for field, types in kibana.fields(saved).items() if not field.startswith("_")]
            elif kind == "search":
                columns = saved["attributes"]["columns"]
                names = [column for document in kibana.documents(name) for column in columns if column in document]
            else:
                names = [row[0] for row in kibana.table(name)]
            results[kind, name.removeprefix(site.prefix)] = dict.fromkeys(names)
        return results

    before, after = map(found, filled)
    assert all(before.values()), [name for name, names in before.items() if not names]
    assert_kept(before, after)
