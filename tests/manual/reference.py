"""Writes the manual's reference pages from the code: `./dev docs`."""

import dataclasses
import inspect
import json
import re
from pathlib import Path
from typing import get_type_hints

import msgspec
import typer.main

from batchscope.cli.main import application
from batchscope.consumers.store import COLLECTIONS
from batchscope.dashboards import boards, searches, views
from batchscope.dashboards.panels import Site
from batchscope.query import gauges
from batchscope.runtime import telemetry
from batchscope.runtime.kafka.admin import retention_days
from batchscope.runtime.settings import Settings
from batchscope.schemas import catalogue, topics
from batchscope.web.app import create_app

ROOT = Path(__file__).parents[2]
MARK = "<!-- Written by ./dev docs. Change the code, and run that. -->"


def table(header, rows):
    def line(cells):
        # Outside code, < and * would be taken for markup.
        texts = (re.sub(r"(`[^`]*`)|([<*])", lambda m: m[1] or "\\" + m[2], str(cell)) for cell in cells)
        return "| " + " | ".join(" ".join(text.split()).replace("|", r"\|") for text in texts) + " |"

    return "\n".join(map(line, [header, ["---"] * len(header), *rows]))


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def settings():
    yield "# Settings"
    yield (
        "`kafka_partitions = 16` in the TOML file that `--config` or `BATCHSCOPE_CONFIG` names is the same as\n"
        "the variable `BATCHSCOPE_KAFKA_PARTITIONS=16`. A flag outranks a variable, and a variable the file.\n"
        "In a variable, a list is comma-separated or JSON, and a table is JSON. An unknown name is an error.\n"
        "`NAME_file` names a file that holds the value of `NAME`. Line ends after the value are ignored."
    )
    defaults, types = Settings(), get_type_hints(Settings)
    for group in sorted(Settings.__bases__, key=lambda group: (group.__name__ != "CoreSettings", group.__name__)):
        comments = dict(each[::-1] for each in re.findall(r"((?:    # .*\n)+)    (\w+): ", inspect.getsource(group)))
        rows = []
        for field in dataclasses.fields(group):
            default = msgspec.json.encode(getattr(defaults, field.name), enc_hook=str).decode().replace('",', '", ')
            literal = re.search(r"Literal\[(.*?)\]", str(types[field.name]))
            choices = f" Takes {code(literal[1].replace(chr(39), '').split(', '))}." if literal else ""
            shown = "none" if default in ("null", "[]", "{}", '""') else f"`{default}`"
            rows.append([f"`{field.name}`", shown, comments[field.name].replace("    # ", "") + choices])
        words = re.sub(r"(?<=.)[A-Z]", lambda letter: f" {letter[0].lower()}", group.__name__.removesuffix("Settings"))
        yield "## " + {"Gpu": "GPU workloads", "Influx": "InfluxDB", "Condor": "HTCondor"}.get(words, words)
        yield table(["Setting", "Default", "Meaning"], rows)


def commands():
    def each(name, command):
        yield f"## {name}"
        yield inspect.cleandoc(command.help or "")
        rows = []
        for parameter in command.params:
            is_flag = getattr(parameter, "is_flag", False)
            named = [*parameter.opts, *parameter.secondary_opts] if parameter.opts[0].startswith("-") else []
            choices = "|".join(getattr(parameter.type, "choices", ()))
            value = "" if is_flag else parameter.metavar or choices or parameter.name.upper()
            default = getattr(parameter.default, "value", parameter.default)
            shown = f" [default: {default}]" if default and not is_flag else ""
            rows.append([f"`{' '.join([', '.join(named), value]).strip()}`", (parameter.help or "") + shown])
        if rows:
            yield table(["Takes", "Meaning"], rows)
        for own, below in getattr(command, "commands", {}).items():
            yield from each(f"{name} {own}", below)

    yield "# Commands"
    yield "Each follows `batchscope`. It exits with 1 after a failure or refused input, and 2 after a wrong flag."
    for name, command in sorted(typer.main.get_command(application()).commands.items()):
        yield from each(name, command)


def metrics():
    yield "# Metrics"
    yield "A gauge is a level, and a delta is an amount since the previous sample. [`query`](query.md) reads them."
    for family in catalogue.FAMILIES.values():
        yield f"## {family.name}"
        yield f"By {code(family.dimensions)}."
        rows = [[f"`{each.name}`", each.kind, each.unit, each.description] for each in family.metrics.values()]
        rows += [[f"`{family.name}.*`", "gauge", "", family.open_description]] if family.open_description else []
        yield table(["Metric", "Kind", "Unit", "Meaning"], rows)
    yield "## Prometheus"
    yield "The gauges of [`/prometheus`](monitoring.md#the-clusters-figures)."
    yield table(["Name", "Meaning"], ([f"`batchscope_{name}`", text] for name, text in gauges.HELP.items()))
    yield "The counters of each [health port](monitoring.md#probes)."
    yield table(
        ["Name", "Meaning"], ([f"`batchscope_{name}_total`", text] for name, text in telemetry.MEANINGS.items())
    )


def fields():
    yield "# Fields"
    yield "What is not known is absent. Times are Unix seconds."
    for title, name in (("A job's record", "ledger"), ("A run's hour", "job_hours")):
        schema = json.loads((ROOT / f"schemas/avro/{name}.avsc").read_text())
        yield f"## {title}"
        yield table(["Field", "Meaning"], ([f"`{each['name']}`", each.get("doc", "")] for each in schema["fields"]))
    yield "## Indices"
    yield "The fields that can be searched in each `<prefix>-<collection>-v1`."
    for collection in sorted(COLLECTIONS, key=lambda each: each.name):
        kinds = {}
        for name, kind in sorted(collection.fields.items()):
            kinds.setdefault(kind, []).append(name)
        yield f"### {collection.name}"
        yield table(["Type", "Fields"], ([kind, code(names)] for kind, names in sorted(kinds.items())))


def topic_list():
    yield "# Topics"
    yield "Each is named `<prefix>.<name>.v1`, and links to its schema. [Subscribing](topics.md) has the rules."
    rows = []
    for topic in topics.ALL:
        days, schema = retention_days(topic, Settings()), f"../schemas/avro/{topic.name.replace('-', '_')}.avsc"
        name = f"[`{topic.name}`]({schema})" if topic in topics.PUBLIC else f"`{topic.name}`"
        rows.append([name, topic.description, f"{days:g}" if days else "for ever"])
    yield table(["Name", "Holds", "Days kept, when created with the default settings"], rows)


def routes():
    yield "# Routes"
    yield "All are `GET`. [The API](api.md) has the rules, and `/api/docs` of `serve` describes each parameter."
    rows = []
    for path, methods in create_app(Settings()).openapi()["paths"].items():
        asked = [each["name"] for each in methods["get"].get("parameters", ()) if each["in"] == "query"]
        rows.append([f"`{path}`", methods["get"].get("description", methods["get"]["summary"]), code(asked)])
    yield table(["Route", "Answer", "Parameters"], rows)


def dashboard_list():
    yield "# Dashboards and searches"
    yield "[Grafana and Kibana](dashboards.md) says how to install them."
    made = [board(Site("batchscope", "clusters.{cluster}")) for board in boards.ALL.values()]
    yield table(
        ["Grafana dashboard", "Reads", "Panels"],
        ([b["title"], b["panels"][0]["datasource"]["type"], "; ".join(p["title"] for p in b["panels"])] for b in made),
    )
    rows = [[each.title, each.view.name, f"`{each.query}`"] for each in searches.SEARCHES]
    yield table(["Kibana search", "Data view", "Query"], rows)
    yield table(["Kibana table", "By"], ([each.title, code(each.by.split())] for each in searches.TOTALS))
    rows = [[view.name, code(view.collections), code(filter(None, [view.time_field]))] for view in views.ALL]
    yield table(["Data view", "Collections", "Time field"], rows)


def pages():
    makers = (settings, commands, metrics, fields, topic_list, routes, dashboard_list)
    return {ROOT / f"docs/{make.__name__.replace('_', '-')}.md": "\n\n".join([MARK, *make()]) + "\n" for make in makers}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
        print(path.relative_to(ROOT))
