"""The one interface to both stores, Elasticsearch and the embedded SQLite file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import msgspec

from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.errors import BadInput
from batchscope.schemas.statistics import MINUTE, StatBatch, Statistic

# A date is held as Unix seconds. "text" is searched by word. "stored" is any JSON value, kept and not searchable.
FieldType = Literal["keyword", "text", "long", "double", "boolean", "date", "stored"]
Shape = TypeVar("Shape")


class Spread(NamedTuple):
    """Amounts that a document gathers evenly between the times in two of its fields."""

    start: str
    end: str
    amounts: tuple[str, ...]
    # Amounts that it has only at its end, such as a count.
    at_end: tuple[str, ...] = ()
    # The fields that sums are mostly grouped and filtered by, the commonest first.
    keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class Collection:
    """A kind of document: an index in Elasticsearch. Fields that are not declared are kept and not searchable.

    A declared field holds a value of its type, a list of them, or None. `written_at` and `unindexed` are the
    stores' own names.
    """

    name: str
    fields: Mapping[str, FieldType]
    # Objects whose keys are not known beforehand, with the one type of all their values.
    open_objects: Mapping[str, FieldType] = field(default_factory=dict)
    # For a large collection, what it is searched and sorted by, where "-name" runs downward. SQLite then gives it a
    # table of its own. Elasticsearch indexes every field anyway.
    indexes: tuple[tuple[str, ...], ...] = ()
    # The fields that few documents have, or share a value of. An index that starts with one has only those that
    # have it, and serves any search that names it.
    sparse: tuple[str, ...] = ()
    # The other fields that searches and sums use most, which SQLite so keeps outside the body.
    columns: tuple[str, ...] = ()
    # Those that lists are filtered, sorted and totalled by. One index holds them all, so that a scan reads no body.
    scanned: tuple[str, ...] = ()
    # In such a table, the only fields that may hold a list of names and be searched for some.
    lists: tuple[str, ...] = ()
    spread: Spread | None = None
    # The order that it is most often read in. Elasticsearch keeps it so, and then reads only the page that is wanted.
    order: tuple[str, ...] = ()
    # Its bodies are large and are kept for long, so SQLite compresses them. It must have no `indexes`.
    compressed: bool = False

    def searchable_type(self, name: str) -> FieldType:
        kind = self.fields.get(name, "stored")
        if kind == "stored":
            raise ValueError(f"{name!r} is not a searchable field of {self.name}")
        return kind


class Document(NamedTuple):
    id: str
    # A write replaces a document of the same or a lower version, and leaves a higher one.
    version: int
    body: dict[str, Any]


def encode(collection: Collection, document: Document) -> bytes:
    """The body as JSON. Raises BadInput for a document that neither store can take."""
    try:
        if not 0 <= document.version < 2**63:
            raise ValueError(f"its version, {document.version}, is out of range")
        document.id.encode()
        return msgspec.json.encode(document.body)
    except (TypeError, ValueError, OverflowError) as error:
        place = f"{collection.name} document {document.id[:200]!r}"
        raise BadInput(place, f"cannot store it ({error})", "Correct the input that it was made from.") from error


class Between(NamedTuple):
    """From `start` up to but not including `end`. None leaves that side open."""

    start: float | None = None
    end: float | None = None


class Either(NamedTuple):
    """In a Where, under any name: a document matches if it matches one of these."""

    one: "Where"
    other: "Where"


# By declared field: a value that it equals, a list of values of which it equals one, a range, or None for no value.
Where = Mapping[str, str | float | bool | list[str] | Between | Either | None]


class Sums(NamedTuple):
    """Of the documents with these values of the keys, in one period."""

    start: int
    keys: tuple[str | None, ...]
    # An amount that none of the documents has is left out.
    amounts: dict[str, float]


class JobSpan(NamedTuple):
    """The rows of one job id in one cluster. The span's edges are whole minutes."""

    cluster: str
    job: str
    time: Between = Between()


def level_name(dimensions: Iterable[str]) -> str:
    """What both stores call the rows that have these dimensions, such as "cluster+job"."""
    return "+".join(sorted(dimensions))


class MinuteSelection(NamedTuple):
    metric: str
    # The dimensions of the stored rows to merge: the family's own, or those of one of its roll-ups.
    level: tuple[str, ...]
    where: Mapping[str, Sequence[str]]
    by: tuple[str, ...]
    time: Between
    # Minutes are merged into periods of this many seconds, counted from 1970. `total` is the mean of the minutes'.
    # Whole hours also reach the hours whose minutes were dropped, unless `time` or `jobs` cuts through their samples.
    period: int = MINUTE
    # Only the rows of these jobs. There may be any number, and those of one job must not overlap.
    jobs: Sequence[JobSpan] | None = None
    # Without this, only the product of a row's `total` and `minutes` holds. Elasticsearch is then much quicker.
    counts_minutes: bool = True

    def windows(self, first: int, last: int) -> Iterator["MinuteSelection"]:
        """From minute `first` to `last` in growing runs of whole periods, so that one page does not cost them all."""
        start, periods = first, 2
        while start <= last:
            end = (start // self.period + periods) * self.period
            yield self._replace(time=Between(start, min(end, last + 1)))
            start, periods = end, periods * 8


class MergedMinute(NamedTuple):
    # The period's start.
    minute: int
    keys: tuple[str, ...]
    statistic: Statistic
    partial: bool
    # For a gauge, how many of the period's minutes have a sample.
    minutes: int = 1


class Expiry(NamedTuple):
    """What a store is to drop: all that was last written before these times. None keeps it."""

    minutes_before: float | None
    # No later than `minutes_before`. An hour is as old as its minutes.
    hours_before: float | None
    jobs_before: float | None
    kept_family: str
    # Each with what keeps a document whatever its age, if anything does.
    jobs: Sequence[tuple[Collection, Where | None]]


class Store(Protocol):
    """Any method may raise Unavailable. Reads see the writes made through the same object."""

    # The file or the server, for messages.
    place: str

    def put(self, collection: Collection, documents: Sequence[Document]) -> list[DeadLetter]:
        """Store the documents, and return those that were refused for good."""

    def get(self, collection: Collection, ids: Sequence[str]) -> list[Document]:
        """Those of the ids that exist."""

    def find(
        self,
        collection: Collection,
        where: Where,
        *,
        fields: Sequence[str] | None = None,
        sort: Sequence[str] = (),
        limit: int | None = None,
    ) -> Iterator[Document]:
        """Any number of documents, in bounded memory. `fields` narrows the bodies; "-name" sorts downward.

        Documents that lack a sort field come last.
        """

    def first(
        self, collection: Collection, where: Where, sort: Sequence[str], limit: int, shape: type[Shape]
    ) -> Iterable[Shape]:
        """As `find`, for up to 10,000 bodies. They are decoded straight into a record, which takes half the time."""

    def totals(self, collection: Collection, where: Where, fields: Sequence[str]) -> dict[str, float]:
        """The sum of each field over the documents that match. A field that none of them has is left out."""

    def page(self, collection: Collection, after: str, fields: Sequence[str]) -> tuple[list[Document], str]:
        """Some documents of a collection of jobs, and the `after` of the next page. The last page is empty.

        The first `after` is "". Unlike `find`, this holds nothing open between pages, and can go on in another process.
        """

    def sums(self, collection: Collection, where: Where, by: Sequence[str], edges: Sequence[int]) -> Iterator[Sums]:
        """The collection's spread amounts in each period between two edges, by period and then in no order.

        Each document gives a period the share of its amounts that falls into it. The store does the adding.
        """

    def delete(self, collection: Collection, ids: Sequence[str], version: int) -> None:
        """Delete those of the ids whose version is not above this one."""

    def delete_where(self, collection: Collection, where: Where) -> None: ...

    def put_statistics(self, batches: Sequence[StatBatch]) -> list[DeadLetter]:
        """Store rows. A row replaces one of the same or a lower revision, and leaves a higher one."""

    def delete_statistics(self, family: str, where: Mapping[str, Sequence[str]]) -> None: ...

    def refresh(self) -> None:
        """Let searches see all that other processes have written so far. Only a writer may ask for this."""

    def merge_hours(self) -> bool:
        """Bring the hours that are over up to date, or as many as take a moment. Says whether it is done."""

    def expire(self, expiry: Expiry) -> bool:
        """Drop what is old, or as much as takes a moment. Says whether it is done. Minutes wait for their hours."""

    def minutes_since(self) -> int:
        """The start of the hour from which on no minutes have given way to hours. It is 0 until some have."""

    def minutes(self, selection: MinuteSelection) -> Iterator[MergedMinute]:
        """The selected rows merged by period and keys, in that order. They are read as they are asked for."""

    def minute_span(self, selection: MinuteSelection) -> tuple[int, int] | None:
        """The first and the last minute that `minutes` would give, without reading those between."""

    def dimension_values(
        self,
        family: str,
        dimension: str,
        where: Mapping[str, Sequence[str]],
        starting: str = "",
        jobs: Sequence[JobSpan] | None = None,
    ) -> list[str]:
        """The values that the dimension has in the family's rows and that start with this text, in order."""

    def clusters(self, family: str) -> list[str]:
        """Those with rows at the family's coarsest level, which are few."""

    def close(self) -> None: ...
