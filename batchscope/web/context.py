"""What a route can ask for."""

from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

from fastapi import Depends, Request

from batchscope.query.viewer import Viewer
from batchscope.runtime.settings import Settings
from batchscope.schemas.documents import Store
from batchscope.stores.opening import open_store
from batchscope.web import access


def _settings(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


CurrentSettings = Annotated[Settings, Depends(_settings)]


def _viewer(request: Request, settings: CurrentSettings) -> Viewer:
    return access.viewer_of(request, settings)


CurrentViewer = Annotated[Viewer, Depends(_viewer)]


def _store(settings: CurrentSettings) -> Iterator[Store]:
    with closing(open_store(settings)) as store:
        yield store


CurrentStore = Annotated[Store, Depends(_store)]
