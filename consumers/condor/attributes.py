"""Makes an ad's attributes searchable, and shares out the fields that an index has for them."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec

from batchscope.schemas.collections.condor import ATTRIBUTE_OBJECTS, ATTRIBUTES
from batchscope.schemas.documents import Document, Store

log = logging.getLogger(__name__)

# Both are per object. HTCondor's own attributes count for whoever's job shows them first, and take up to about 150.
NAMES_PER_USER = 250
NAMES_IN_ALL = 1000
MAX_NAME_LENGTH = 200


def by_type(attributes: dict[str, Any]) -> dict[str, Any]:
    """The objects of ATTRIBUTE_OBJECTS. A list or a nested ad is its JSON text."""
    numbers, texts, flags = {}, {}, {}
    for name, value in zip(_lower_case(tuple(attributes)), attributes.values(), strict=True):
        kind = type(value)
        if kind is int or kind is float:
            numbers[name] = value
        elif kind is str:
            texts[name] = value
        elif kind is bool:
            flags[name] = value
        elif value:
            texts[name] = msgspec.json.encode(value).decode()
    return {"numbers": numbers, "texts": texts, "flags": flags}


@lru_cache(maxsize=512)
def _lower_case(names: tuple[str, ...]) -> Sequence[str]:
    return [name.lower() for name in names]


class Places:
    """Which names have a field. The account is kept in the store, so that a restart gives nobody a new share."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._names: dict[str, set[str]] = {part: set() for part in ATTRIBUTE_OBJECTS}
        self._brought: Counter[tuple[str, str]] = Counter()
        self._warned: set[str] = set()

    def assign_fields(self, documents: Sequence[Document]) -> None:
        """Give new names a place, and move those that get none to `other_attributes`, as "name=value"."""
        bodies = [document.body for document in documents if self._has_new_names(document.body)]
        if any(
            self._has_room(part, body) and body[part].keys() - self._names[part]
            for body in bodies
            for part in self._names
        ):
            # Another sink may have given out places since.
            self._load()
        granted = [place for body in bodies for part in self._names for place in self._assign(body, part)]
        try:
            if granted:
                self._store.put(ATTRIBUTES, granted)
        except BaseException:
            self._forget()
            raise

    def _has_new_names(self, body: dict[str, Any]) -> bool:
        return not all(names.issuperset(body[part]) for part, names in self._names.items())

    def _has_room(self, part: str, body: dict[str, Any]) -> bool:
        return len(self._names[part]) < NAMES_IN_ALL and self._brought[part, body.get("user", "")] < NAMES_PER_USER

    def _assign(self, body: dict[str, Any], part: str) -> list[Document]:
        user, granted = body.get("user", ""), []
        for name in [name for name in body[part] if name not in self._names[part]]:
            if self._has_room(part, body) and len(name) <= MAX_NAME_LENGTH:
                self._names[part].add(name)
                self._brought[part, user] += 1
                granted.append(Document(f"{part}.{name}", 1, {"object": part, "name": name, "user": user}))
                continue
            value = body[part].pop(name)
            body.setdefault("other_attributes", []).append(f"{name}={str(value).lower() if part == 'flags' else value}")
            if user not in self._warned:
                self._warned.add(user)
                log.warning("Some attributes of %r's jobs get no field. Search for them in other_attributes.", user)
        return granted

    def _load(self) -> None:
        self._forget()
        for place in list(self._store.find(ATTRIBUTES, {})):
            self._names[place.body["object"]].add(place.body["name"])
            self._brought[place.body["object"], place.body["user"]] += 1

    def _forget(self) -> None:
        self._names = {part: set() for part in ATTRIBUTE_OBJECTS}
        self._brought.clear()
