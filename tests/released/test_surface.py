"""What a program can call or read in the release, it still can. These tests need no server."""

import json
import sys

import pytest

from tests.released.compare import Present, accepts, assert_kept, assert_parameters_kept, differences, freed
from tests.released.servers import frozen_schemas

SIGNATURES = """
import inspect, json
from batchscope import api

def described(parameter):
    return {"kind": parameter.kind.name, "default": repr(parameter.default)}

def is_optional(parameter):
    return parameter.default is not parameter.empty or parameter.kind.name.startswith("VAR_")

signatures = {name: inspect.signature(getattr(api, name)).parameters for name in ("load", "query")}
print(json.dumps({
    "exported": {name: hasattr(api, name) for name in api.__all__},
    "parameters": {name: {p.name: described(p) for p in found.values()} for name, found in signatures.items()},
    "required": {name: [p.name for p in found.values() if not is_optional(p)] for name, found in signatures.items()},
}))
"""

USER_OF_THE_API = """
import json, sys
from datetime import UTC, datetime
from batchscope import api

data, *paths = sys.argv[1:]
refused = api.load([*paths, "no-such-file"], data=data, cluster="alpha")
rows = api.query(
    "task.rss_bytes", where={"job": "102", "step": ["0", "1"]}, by=["cluster", "step"], period=120,
    start=datetime(2020, 1, 1, tzinfo=UTC), end=2e9, data=data,
)
assert rows and all(isinstance(row, api.Result) for row in rows)
try:
    api.query("no.such_metric", data=data)
except api.BatchscopeError as error:
    parts = [bool(error.place), bool(error.cause), bool(error.fix)]
names = "time keys min avg max sum count total partial".split()
rows = [{name: getattr(row, name) for name in names} for row in rows]
print(json.dumps({"refused": len(refused), "rows": rows, "error": parts}))
"""


def test_each_side_imports_its_own_source_tree(old, new):
    program = "import batchscope.schemas as s, json, os; print(json.dumps(os.path.realpath(s.__file__)))"
    assert old.folder != new.folder
    for side in (old, new):
        assert side.python("-c", program) == str(side.folder / "schemas/__init__.py")


def test_the_releases_command_imports_nothing_of_the_current_code(old, new):
    imports = old.run("metrics", env={"PYTHONVERBOSE": "1"}).stderr.replace(sys.prefix, "")
    assert f"{old.folder}/batchscope/cli/main.py" in imports
    assert f"{new.folder}/batchscope/" not in imports


@pytest.mark.parametrize(
    ("after", "is_kept"),
    [
        ({"a": [1, {"b": 0.3, "more": 1}], "c": None, "more": 1}, True),
        ({"a": [1, {"b": 0.1 + 0.2}], "c": None}, True),
        ({"a": [1, {"b": 0.31}], "c": None}, False),
        ({"a": [True, {"b": 0.3}], "c": None}, False),
        ({"a": [1, {"b": 0.3}, 2], "c": None}, False),
        ({"a": [1, {"b": 0.3}], "c": 0}, False),
        ({"a": [1, {"b": 0.3}]}, False),
    ],
)
def test_the_comparison_allows_new_fields_and_nothing_else(after, is_kept):
    assert (not list(differences({"a": [1, {"b": 0.3}], "c": None}, after))) == is_kept


def test_a_schema_may_widen_and_not_narrow():
    for narrow, wide in [
        ({"enum": ["a"]}, {"enum": ["a", "b"]}),
        ({"type": "integer", "minimum": 1}, {"type": "integer"}),
        ({"type": "string"}, {"anyOf": [{"type": "string"}, {"type": "null"}]}),
    ]:
        assert accepts(narrow, wide) and not accepts(wide, narrow)


def test_commands_keep_their_arguments_flags_and_defaults(old, new):
    before, after = old.inside("commands"), new.inside("commands")
    assert "batchscope produce slurm" in before
    assert not before.keys() - after.keys()

    def parameters(commands):
        return {
            f"{name} {key}": parameter
            for name in before
            for key, parameter in [*enumerate(commands[name]["arguments"]), *commands[name]["flags"].items()]
        }

    assert_parameters_kept(parameters(before), parameters(after))


def test_settings_keep_their_defaults_and_take_the_same_values(old, new):
    assert_parameters_kept(old.inside("settings"), new.inside("settings"))


def test_metrics_keep_their_kinds_units_and_dimensions(old, new):
    def metrics(side):
        rows = map(json.loads, side.run("metrics", "--format", "jsonl").stdout.splitlines())
        return {
            row["metric"]: freed(row, "description") | {"dimensions": dict.fromkeys(row["dimensions"])} for row in rows
        }

    assert_kept(metrics(old), metrics(new))


def test_the_python_interface_keeps_its_names_and_signatures(old, new):
    assert_kept(old.python("-c", SIGNATURES), new.python("-c", SIGNATURES))


@pytest.mark.slow
def test_a_python_program_gets_the_same_results(old, new, tmp_path):
    profiles = old.folder / "batchscope/samples/slurm"
    before = old.python("-c", USER_OF_THE_API, tmp_path / "old", profiles)
    assert before["refused"] == 1
    assert_kept(before, new.python("-c", USER_OF_THE_API, tmp_path / "new", profiles))


def test_the_releases_avro_schemas_stay_frozen(old, new):
    def without_docs(part):
        if isinstance(part, dict):
            return {key: Present() if key == "doc" else without_docs(value) for key, value in part.items()}
        return list(map(without_docs, part)) if isinstance(part, list) else part

    assert_kept(without_docs(frozen_schemas(old.folder)), frozen_schemas(new.folder))


@pytest.mark.slow
def test_csv_keeps_its_columns_in_their_order(old, new, old_folder, folder):
    lines = [
        "jobs --all --format csv",
        "query task.rss_bytes --by job,step --format csv",
        "query task.cpu_seconds --format csv",
        "gpu list --format csv",
    ]

    def headers(side, data):
        asked = [*([*line.split(), "--data", str(data)] for line in lines), ["metrics", "--format", "csv"]]
        return [result["out"].partition("\n")[0].split(",") for result in side.inside("outputs", asked)]

    for before, after in zip(headers(old, old_folder), headers(new, folder), strict=True):
        assert len(before) > 1
        assert after[: len(before)] == before


@pytest.mark.slow
def test_graphite_gets_the_same_points_at_the_same_paths(old, new, inputs, tmp_path):
    def points(side, data):
        env = inputs.env | {"BATCHSCOPE_GRAPHITE_PER_JOB": "true"}
        lines = side.run(
            "run", *inputs.for_charts, "--print", "--backfill", "--data", data, env=env
        ).stdout.splitlines()
        return {(path, time): float(value) for path, value, time in map(str.split, lines)}

    before = points(old, tmp_path / "old")
    assert {"jobs", "slots", "stats", "schedds"} <= {path.split(".")[2] for path, _ in before}
    assert_kept(before, points(new, tmp_path / "new"))
