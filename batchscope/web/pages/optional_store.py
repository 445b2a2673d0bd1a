"""The store, for pages that have something to say before there is one."""

from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

from fastapi import Depends

from batchscope.runtime import database
from batchscope.schemas.documents import Store
from batchscope.stores.opening import open_store
from batchscope.web.context import CurrentSettings


def _store_if_any(settings: CurrentSettings) -> Iterator[Store | None]:
    if settings.elasticsearch or not _is_absent(settings):
        with closing(open_store(settings)) as store:
            yield store
    else:
        yield None


def _is_absent(settings: CurrentSettings) -> bool:
    try:
        (settings.data / database.STORE_FILE).stat()
    except OSError as error:
        # Opening the store explains any other fault.
        return isinstance(error, FileNotFoundError)
    return False


StoreIfAny = Annotated[Store | None, Depends(_store_if_any)]
