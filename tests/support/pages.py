"""The pages without a browser or a port, and readers of their HTML."""

import html
import json
import re
from contextlib import ExitStack, closing, contextmanager

import pytest
from fastapi.testclient import TestClient

from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.stores.elasticsearch.store import ElasticsearchStore
from batchscope.stores.sqlite.store import SqliteStore
from batchscope.web.app import create_app
from tests.support.stores import rest, search_store


@pytest.fixture(params=["sqlite", pytest.param("elasticsearch", marks=pytest.mark.slow)])
def site(request, tmp_path, prefix):
    """Settings that name an empty store. `root` is the administrator, and ann is in the team `ml`."""
    settings = {"serve_proxies": ("127.0.0.1",), "serve_admins": ("root",), "serve_teams": {"ml": ("ann",)}}
    with ExitStack() as stack:
        if request.param == "elasticsearch":
            settings["elasticsearch"] = request.getfixturevalue("opensearch").url
            stack.enter_context(search_store(settings["elasticsearch"], prefix))
        yield Settings(data=tmp_path / "data", prefix=prefix, **settings)


@contextmanager
def writing(settings):
    if settings.elasticsearch:
        with closing(ElasticsearchStore(settings)) as store:
            yield store
        refresh(settings)
    else:
        settings.data.mkdir(exist_ok=True)
        with closing(database.connect(settings.data / database.STORE_FILE)) as connection:
            yield SqliteStore(connection)
            connection.commit()


def refresh(settings):
    if settings.elasticsearch:
        rest(f"{settings.elasticsearch}/{settings.prefix}-*/_refresh", "POST")


def get(settings, path, user="root", expect=200):
    client = TestClient(create_app(settings), base_url="http://localhost", client=("127.0.0.1", 1))
    reply = client.get(path, headers={"X-Forwarded-User": user})
    assert reply.status_code == expect, reply.text
    return reply.text


def figures(page):
    found = re.findall(r"""aria-label="([^"]*)" data-figure='([^']*)'""", page)
    return {html.unescape(title): json.loads(figure) for title, figure in found}


def series(figure):
    return {trace["name"]: trace["y"] for trace in figure["data"]}


def tiles(page):
    return dict(re.findall(r"<span>([^<]*)</span><strong>([^<]*)</strong>", page))


def rows(page, section):
    """The cells' text, in the table of the element with this id."""
    body = page.partition(f'id="{section}"')[2].partition("<tbody>")[2].partition("</tbody>")[0]
    cells = (re.findall(r"<td[^>]*>(.*?)</td>", row, re.DOTALL) for row in re.split(r"<tr\b", body)[1:])
    return [[html.unescape(re.sub(r"<[^>]*>", "", cell)) for cell in row] for row in cells]
