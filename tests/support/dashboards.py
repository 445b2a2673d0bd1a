"""Sends the queries in generated JSON as Grafana and Kibana would. Whatever it does not know, it refuses."""

import json
import re
import time

import httpx
import yaml

_SECONDS = {"h": 3600, "d": 86400, "y": 365 * 86400}
_POINTS_IN_A_PANEL = 700


def _search(url, index, body):
    answer = httpx.post(f"{url}/{index}/_search", json=body, timeout=60)
    assert answer.status_code == 200, answer.text
    assert answer.json()["_shards"]["failed"] == 0, answer.text
    return answer.json()


def _lucene(query):
    return {"query_string": {"query": query, "analyze_wildcard": True}}


def _escaped(value):
    return re.sub(r'([!*+\-=<>\s&|()\[\]{}^~?:\\/"])', r"\\\1", value)


def _rows(found, levels):
    """(keys, innermost bucket) of nested aggregations."""
    if not levels:
        yield (), found
        return
    for bucket in found[levels[0]]["buckets"]:
        for keys, inner in _rows(bucket, levels[1:]):
            yield (bucket["key"], *keys), inner


class Board:
    """A provisioned dashboard as it opens: each dropdown has its default, unless `chosen` names it."""

    def __init__(self, folder, name, **chosen):
        [sources] = folder.glob("datasources/*.yaml")
        self._sources = {source["uid"]: source for source in yaml.safe_load(sources.read_text())["datasources"]}
        [provider] = folder.glob("dashboards/*.yaml")
        [provider] = yaml.safe_load(provider.read_text())["providers"]
        board = json.loads((folder / provider["options"]["path"] / f"{name}.json").read_text())
        self.panels = {panel["title"]: panel for panel in board["panels"]}
        amount, unit = re.fullmatch(r"now-(\d+)(\w)", board["time"]["from"]).groups()
        self._end = int(time.time())
        self._start = self._end - int(amount) * _SECONDS[unit]
        self.choices, self._values = {}, {}
        for variable in board["templating"]["list"]:
            name = variable["name"]
            self.choices[name] = choices = self._choices(variable)
            assert choices, f"the dropdown {name} is empty"
            self._values[name] = chosen.get(name, variable["allValue"] if variable.get("includeAll") else choices[0])

    def data(self, title):
        """For each query of a panel, {series: {time: value}} or, of a table, {keys: {column: value}}."""
        panel = self.panels[title]
        return [
            self._graphite(source, target) if source["type"] == "graphite" else self._aggregate(source, panel, target)
            for target in panel["targets"]
            for source in [self._source(target)]
        ]

    def _source(self, part):
        source = self._sources[part["datasource"]["uid"]]
        assert source["type"] == part["datasource"]["type"]
        return source

    def _filled(self, text, source):
        def value(found):
            chosen = self._values[found[1] or found[2]]
            if source["type"] == "graphite":
                return "{" + ",".join(chosen) + "}" if isinstance(chosen, list) else chosen
            if isinstance(chosen, list):
                return "(" + " OR ".join(f'"{_escaped(one)}"' for one in chosen) + ")"
            return chosen if chosen == "*" else _escaped(chosen)

        return re.sub(r"\$(\w+)|\$\{(\w+)\}", value, text)

    def _choices(self, variable):
        source = self._source(variable)
        if source["type"] == "graphite":
            asked = {"query": self._filled(variable["query"], source)}
            names = [node["text"] for node in httpx.get(f"{source['url']}/metrics/find", params=asked).json()]
        else:
            asked = json.loads(variable["query"])
            assert asked["find"] == "terms"
            terms = {"field": asked["field"], "size": asked["size"], "order": {"_key": asked.get("order", "asc")}}
            found = self._ask(source, asked["query"], {"1": {"terms": terms}})
            names = [str(bucket["key"]) for bucket in found["1"]["buckets"]]
        if pattern := variable.get("regex"):
            names = [match[1] for name in names if (match := re.search(pattern[1:-1], name))]
        number = None if variable["sort"] == 1 else lambda name: int(re.search(r"\d+", name)[0])
        return sorted(set(names), key=number, reverse=variable["sort"] == 4)

    def _graphite(self, source, target):
        asked = {"target": self._filled(target["target"], source), "from": self._start, "until": self._end}
        answer = httpx.post(f"{source['url']}/render", data={**asked, "format": "json"}, timeout=60)
        assert answer.status_code == 200, answer.text
        return {s["target"]: {at: value for value, at in s["datapoints"] if value is not None} for s in answer.json()}

    def _ask(self, source, query, aggregations):
        span = {"gte": self._start * 1000, "lte": self._end * 1000, "format": "epoch_millis"}
        filters = [{"range": {source["jsonData"]["timeField"]: span}}, _lucene(self._filled(query, source))]
        body = {"size": 0, "query": {"bool": {"filter": filters}}, "aggs": aggregations}
        return _search(source["url"], source["jsonData"]["index"], body)["aggregations"]

    def _aggregate(self, source, panel, target):
        metrics = {metric["id"]: _metric(metric) for metric in target["metrics"] if metric["type"] != "count"}
        inner = metrics
        for bucket in reversed(target["bucketAggs"]):
            settings = bucket["settings"]
            own = {"field": bucket["field"], "min_doc_count": int(settings["min_doc_count"])}
            if bucket["type"] == "terms":
                by = settings["orderBy"]
                own |= {"size": int(settings["size"]), "order": {by if by in metrics else "_count": settings["order"]}}
                inner = {**inner, by: metrics[by]} if by in metrics else inner
            else:
                assert (bucket["type"], settings["interval"]) == ("date_histogram", "auto")
                least = {"1m": 1, "1h": 60}[panel["interval"]]
                minutes = max(least, (self._end - self._start) // 60 // _POINTS_IN_A_PANEL)
                bounds = {"min": self._start * 1000, "max": self._end * 1000}
                own |= {"fixed_interval": f"{minutes}m", "extended_bounds": bounds, "format": "epoch_millis"}
            inner = {bucket["id"]: {bucket["type"]: own, "aggs": inner}}
        rows = _rows(self._ask(source, target["query"], inner), [bucket["id"] for bucket in target["bucketAggs"]])
        if panel["type"] != "timeseries":
            columns = _columns(panel, target["metrics"])
            return {keys: {title: _value(row, metric) for title, metric in columns.items()} for keys, row in rows}
        [shown] = [metric for metric in target["metrics"] if not metric.get("hide")]
        series = {}
        for (*keys, at), row in rows:
            if (value := _value(row, shown)) is not None:
                series.setdefault(keys[0] if keys else target["alias"], {})[at // 1000] = value
        return series


def _metric(metric):
    if metric["type"] == "bucket_script":
        paths = {variable["name"]: variable["pipelineAgg"] for variable in metric["pipelineVariables"]}
        return {"bucket_script": {"buckets_path": paths, "script": metric["settings"]["script"]}}
    return {metric["type"]: {"field": metric["field"]}}


def _value(row, metric):
    return row["doc_count"] if metric["type"] == "count" else row.get(metric["id"], {}).get("value")


def _columns(panel, metrics):
    """By the title that the panel's overrides give to the name that Grafana makes up."""
    overrides = panel["fieldConfig"]["overrides"]
    titles = {override["matcher"]["options"]: override["properties"][0]["value"] for override in overrides}
    kinds = [metric["type"] for metric in metrics]
    columns = {}
    for metric in metrics:
        name = "Average" if metric["type"] == "avg" else metric["type"].capitalize()
        columns[titles[f"{name} {metric['field']}" if kinds.count(metric["type"]) > 1 else name]] = metric
    return columns


class Kibana:
    def __init__(self, url, ndjson):
        self._url = url
        self.objects = {(saved["type"], saved["id"]): saved for saved in map(json.loads, ndjson.splitlines())}

    def fields(self, view):
        title = view["attributes"]["title"]
        return httpx.get(f"{self._url}/{title}/_field_caps", params={"fields": "*"}).json()["fields"]

    def view_of(self, search):
        return self._referred(search, _search_source(search)["indexRefName"])

    def documents(self, name):
        search = self.objects["search", name]
        order = [{field: {"order": way, "unmapped_type": "boolean"}} for field, way in search["attributes"]["sort"]]
        return [hit["_source"] for hit in self._run(search, {"size": 500, "sort": order})["hits"]["hits"]]

    def table(self, name):
        """Rows of keys and then numbers."""
        table = self.objects["visualization", name]
        parts = json.loads(table["attributes"]["visState"])["aggs"]
        metrics = [part for part in parts if part["schema"] == "metric"]
        buckets = [part for part in parts if part["schema"] == "bucket"]
        inner = sums = {m["id"]: {m["type"]: {"field": m["params"]["field"]}} for m in metrics if m["type"] != "count"}
        for bucket in reversed(buckets):
            params = bucket["params"]
            order = {params["orderBy"] if params["orderBy"] in sums else "_count": params["order"]}
            terms = {"field": params["field"], "size": params["size"], "order": order}
            inner = {bucket["id"]: {bucket["type"]: terms, "aggs": inner | sums}}
        search = self._referred(table, table["attributes"]["savedSearchRefName"])
        rows = _rows(self._run(search, {"size": 0, "aggs": inner})["aggregations"], [b["id"] for b in buckets])
        return [(*keys, *(_value(row, metric) for metric in metrics)) for keys, row in rows]

    def _referred(self, saved, name):
        [reference] = [reference for reference in saved["references"] if reference["name"] == name]
        return self.objects[reference["type"], reference["id"]]

    def _run(self, search, body):
        view, query = self.view_of(search)["attributes"], _search_source(search)["query"]
        assert query["language"] == "lucene"
        assert "timeFieldName" not in view, "the time picker would cut it to the last 15 minutes"
        return _search(self._url, view["title"], {**body, "query": _lucene(query["query"])})


def _search_source(saved):
    return json.loads(saved["attributes"]["kibanaSavedObjectMeta"]["searchSourceJSON"])
