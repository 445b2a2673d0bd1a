"""`batchscope dashboards`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from batchscope.cli import options
from batchscope.schemas.errors import WrongUsage

app = options.group("Set up Grafana's dashboards and Kibana's searches.")


@app.command()
def grafana(
    folder: Annotated[Path, Argument(metavar="DIR", help="Grafana's provisioning folder.")],
    graphite_url: Annotated[str | None, Option(metavar="URL", help="Graphite's web server, not carbon.")] = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    graphite_namespace: Annotated[
        str | None, Option(metavar="PATH", help="Starts a cluster's paths.  [default: clusters.{cluster}]")
    ] = None,
    mounted_at: Annotated[
        Path | None, Option(metavar="DIR", help="Where Grafana sees the folder, if in another place.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Write the dashboards and their data sources. Give the addresses at which Grafana reaches the servers."""
    from batchscope.consumers.graphite.paths import check_namespace
    from batchscope.dashboards.grafana import provision
    from batchscope.dashboards.panels import Site
    from batchscope.runtime.addresses import parse_http

    settings = options.start(config, elasticsearch=elasticsearch, prefix=prefix, graphite_namespace=graphite_namespace)
    check_namespace("graphite_namespace", settings.graphite_namespace)
    graphite = parse_http(graphite_url, "--graphite-url", 80) if graphite_url else None
    search = parse_http(settings.elasticsearch, "--elasticsearch", 9200) if settings.elasticsearch else None
    if not (graphite or search):
        raise WrongUsage("dashboards grafana", "no server is named", "Give --graphite-url, --elasticsearch or both.")
    if mounted_at and not mounted_at.is_absolute():
        raise WrongUsage("--mounted-at", "it is a relative path", "Give one like /etc/grafana/provisioning.")
    site = Site(settings.prefix, settings.graphite_namespace)
    for path in provision(folder, mounted_at or folder.absolute(), site, graphite, search):
        print(path)
    if not (graphite and search):
        print(
            f"Left out the dashboards that need {'--elasticsearch' if graphite else '--graphite-url'}.", file=sys.stderr
        )


@app.command()
def kibana(
    url: Annotated[str | None, Argument(metavar="[URL]", help="Kibana, as http://[USER:PASSWORD@]HOST:5601.")] = None,
    opensearch: Annotated[bool, Option("--opensearch", help="It is OpenSearch Dashboards.")] = False,
    print_objects: Annotated[bool, Option("--print", help="Print the NDJSON, and install nothing.")] = False,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Install or replace the data views and saved searches."""
    from batchscope.dashboards import searches
    from batchscope.dashboards.kibana import install
    from batchscope.runtime.addresses import parse_http

    settings = options.start(config, kibana=url, prefix=prefix)
    objects = searches.saved_objects(settings.prefix, opensearch)
    if print_objects:
        print(searches.ndjson(objects), end="")
        return
    if not settings.kibana:
        raise WrongUsage("dashboards kibana", "no server is named", "Give its URL, or --print for a file to import.")
    address = parse_http(settings.kibana, "Kibana's URL", 5601)
    install(address, settings.kibana_api_key, objects, opensearch)
    print(f"Installed {len(objects)} saved objects in {address.url}. The searches are in Discover, under Open.")
