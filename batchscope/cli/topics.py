"""`batchscope topics`, `tail` and `dead-letters`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from batchscope.cli import options
from batchscope.schemas.errors import WrongUsage

if TYPE_CHECKING:
    from batchscope.runtime.settings import Settings
    from batchscope.schemas.dead_letters import DeadLetter
    from batchscope.schemas.stream import Record
    from batchscope.schemas.topics import Topic


def topics(kafka: options.Kafka = None, prefix: options.Prefix = None, config: options.Config = None) -> None:
    """Create the topics that are missing, and list them all."""
    from batchscope.runtime.kafka import admin
    from batchscope.schemas.topics import ALL

    settings = options.start(config, kafka=kafka, prefix=prefix)
    layout = admin.ensure_topics(settings)
    width = max(len(topic.full_name(settings.prefix)) for topic in ALL)
    for topic in ALL:
        print(f"{topic.full_name(settings.prefix):{width}}  {layout.partitions[topic]} partitions  {topic.description}")


def tail(
    topic: Annotated[str, Argument(metavar="TOPIC", help="A public topic, such as statistics.")],
    follow: Annotated[bool, Option("--follow", "-f", help="Print new records as they come, and no old ones.")] = False,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Print a topic's records as JSON lines. Exits with 1 if any cannot be read."""
    import msgspec

    from batchscope.schemas import writer
    from batchscope.schemas.topics import PUBLIC

    settings = options.start_service(config, kafka=kafka, prefix=prefix)
    chosen = next((known for known in PUBLIC if topic in (known.name, known.full_name(settings.prefix))), None)
    if chosen is None:
        raise WrongUsage(topic, "it is no public topic", f"Choose from {', '.join(known.name for known in PUBLIC)}.")
    is_whole = True
    for records, letters in _batches(settings, chosen, follow):
        for record in records:
            print(msgspec.json.encode(writer.to_plain(record)).decode(), flush=follow)
        for letter in letters:
            print(letter, file=sys.stderr)
            is_whole = False
    if not is_whole:
        raise Exit(1)


def dead_letters(
    replay: Annotated[bool, Option("--replay", help="Send the refused messages back to their topics, once.")] = False,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """List the input that was refused, by which command, and why."""
    settings = options.start_service(config, kafka=kafka, prefix=prefix)
    if replay:
        _replay(settings)
    else:
        _list(settings)


def _list(settings: "Settings") -> None:
    from contextlib import closing
    from datetime import UTC, datetime

    from batchscope.runtime.kafka import admin, letters
    from batchscope.runtime.kafka.reader import Reader
    from batchscope.runtime.lifecycle import stopping
    from batchscope.schemas.topics import DEAD_LETTERS

    count = admin.ensure_topics(settings, admin.Needs(read=[DEAD_LETTERS])).partitions[DEAD_LETTERS]
    is_replayed = letters.replayed_by_worker(settings, count)
    lines, replayed = [], 0
    with closing(Reader(settings, "tail")) as reader:
        for number in range(count):
            bounds = reader.bounds(DEAD_LETTERS.full_name(settings.prefix), number)
            for offset, letter in letters.read(settings, reader, number, *bounds, skip_newer=True):
                if stopping.is_set():
                    break
                if is_replayed(number, offset, letter):
                    replayed += 1
                else:
                    when = f"{datetime.fromtimestamp(letter.refused_at, UTC):%Y-%m-%dT%H:%M:%SZ}"
                    lines.append("  ".join(filter(None, (when, letter.refused_by, str(letter)))))
    if lines:
        print("\n".join(sorted(lines)))
    if replayed:
        print(f"Not listed: {replayed:,} that release 0.1.0 refused, and that were replayed since.", file=sys.stderr)
    elif not lines:
        print("Nothing was refused.", file=sys.stderr)


def _replay(settings: "Settings") -> None:
    from batchscope.runtime.kafka.replay import replay

    sent, left = replay(settings)
    for origin in sent:
        print(f"{origin}: sent again")
    for error in left:
        print(error, file=sys.stderr)
    summary = f"{len(sent):,} sent again, {len(left):,} not." if sent or left else "Nothing new was refused."
    print(summary, file=sys.stderr)
    if left:
        raise Exit(1)


def _batches(settings: "Settings", topic: "Topic", follow: bool) -> "Iterator[tuple[list[Record], list[DeadLetter]]]":
    from contextlib import closing

    from batchscope.runtime.kafka import admin, client
    from batchscope.runtime.kafka.reader import Reader
    from batchscope.runtime.lifecycle import stopping

    partitions = range(admin.ensure_topics(settings, admin.Needs(read=[topic])).partitions[topic])
    name = topic.full_name(settings.prefix)
    with closing(Reader(settings, "tail")) as reader:
        offsets = {partition: reader.bounds(name, partition)[1 if follow else 0] for partition in partitions}
        while True:
            for partition in partitions:
                end = reader.bounds(name, partition)[1]
                for messages in reader.read(name, partition, offsets[partition], end):
                    yield client.decode_all(((topic, each) for each in messages), settings, skip_newer=True)
                    if stopping.is_set():
                        return
                offsets[partition] = end
            if not follow or stopping.wait(1):
                return
