"""The Faust app. Faust joins the group, shares out the partitions, fetches and commits; `shard` does the rest."""

import asyncio
import logging
import os
import sys
import time
from typing import Any

from faust import App, SASLCredentials, SSLCredentials

from batchscope.processors import stages
from batchscope.processors.worker.agent import StageAgent
from batchscope.processors.worker.fetching import BundlingConsumer
from batchscope.processors.worker.shard import Connections
from batchscope.runtime import health
from batchscope.runtime.database import folder_lock
from batchscope.runtime.kafka import admin, changes, client, lag, security, upgrade
from batchscope.runtime.kafka.admin import Layout
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.lifecycle import retry_until_available, stopping
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BatchscopeError, Unavailable
from batchscope.schemas.topics import PUBLIC

log = logging.getLogger(__name__)

GROUP = "process"
WATCH_SECONDS = 0.2
# After some failed rebalances Faust neither rejoins nor exits.
MAX_REBALANCE_SECONDS = 600
MAX_STOP_SECONDS = 15
# For each stage. Faust's default of 4,096 holds gigabytes of a backlog, and `App.topic` ignores its own `maxsize`.
QUEUE_BUNDLES = 128


def run(settings: Settings) -> None:
    """Until the process is told to stop."""
    reads, writes = (", ".join(t.name for t in some if t in PUBLIC) for some in (stages.READS, stages.WRITES))
    where = f"the topics {settings.prefix}.*.v1 of Kafka at {settings.kafka}"
    log.info("Reads %s. Writes %s. These are %s. Its cache is in %s.", reads, writes, where, settings.data)
    needs = admin.Needs(stages.READS, stages.WRITES, GROUP)
    layout = retry_until_available(lambda: admin.ensure_topics(settings, needs, upgrade.NEEDS))
    retry_until_available(lambda: _check_partitions(settings, layout))
    with folder_lock(settings.data / "worker", "another `batchscope process`"):
        asyncio.run(_serve(settings, layout))


def _check_partitions(settings: Settings, layout: Layout) -> None:
    for stage in stages.ALL:
        if stage.changelog and layout.partitions[stage.changelog] != layout.partitions[stage.input]:
            cause = f"its number of partitions differs from that of {stage.input.full_name(settings.prefix)}"
            raise BatchscopeError(f"topic {stage.changelog.full_name(settings.prefix)}", cause, changes.FIXED)
    changes.check_partitions(settings, GROUP, {topic: layout.partitions[topic] for topic in stages.KEYED})


def _credentials(settings: Settings) -> SASLCredentials | SSLCredentials | None:
    context = security.tls_context(settings)
    if security.uses_sasl(settings):
        return SASLCredentials(
            username=settings.kafka_user,
            password=settings.kafka_password,
            mechanism=settings.kafka_sasl_mechanism,
            ssl_context=context,
        )
    return SSLCredentials(context) if context else None


def _new_app(settings: Settings) -> App:
    session = settings.kafka_session_seconds
    return App(
        client.group_name(settings, GROUP),
        broker=[f"kafka://{broker.strip()}" for broker in settings.kafka.split(",")],
        broker_credentials=_credentials(settings),
        broker_client_id=client.CLIENT_ID,
        broker_session_timeout=session,
        broker_heartbeat_interval=min(3, session / 4),
        broker_request_timeout=max(90, session + 5),
        consumer_auto_offset_reset="earliest",
        key_serializer="raw",
        value_serializer="raw",
        datadir=settings.data / "worker",
        # There are no Faust tables, so no standbys and nothing to wait for before resuming.
        table_standby_replicas=0,
        stream_recovery_delay=0,
        stream_buffer_maxsize=QUEUE_BUNDLES,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )


async def _serve(settings: Settings, layout: Layout) -> None:
    app = _new_app(settings)
    app.transport.Consumer = BundlingConsumer  # type: ignore[misc]
    BundlingConsumer.notes = {
        topic.full_name(settings.prefix): changes.note(layout.partitions[topic]) for topic in stages.READS
    }
    agents = []
    for stage in stages.ALL:
        publisher = Publisher(settings, layout, retry=True, command="process")
        connections = Connections(settings, layout, publisher, Reader(settings, GROUP))
        agents.append(StageAgent(app, stage, connections))

    joining = health.NotReady().begin("joining its consumer group")
    inputs = [stage.input.full_name(settings.prefix) for stage in stages.ALL]
    lag.watch(settings, GROUP, inputs, lambda: {at: offset for each in agents for at, offset in each.reached().items()})
    # One worker does it for all: the one that has this partition.
    replaying = upgrade.keep_replaying(settings, layout, lambda: (inputs[0], 0) in agents[0].reached())

    async def release(*_: Any, **__: Any) -> None:
        await asyncio.gather(*(agent.release() for agent in agents))

    async def assigned(*_: Any, **__: Any) -> None:
        log.info("Working on %d partitions.", sum(agent.assigned(app.consumer.assignment()) for agent in agents))
        joining.end()

    app.on_partitions_revoked.connect(release)
    app.on_partitions_assigned.connect(assigned)
    app.finalize()
    starting = asyncio.create_task(app.start())
    timers = [asyncio.create_task(_checkpoint_regularly(agent)) for agent in agents]
    try:
        await _watch(app, starting, agents, settings, layout)
        await release()
        _raise_any_failure(agents)
        # A replay that is cut short is sent again.
        await asyncio.to_thread(replaying.join, MAX_STOP_SECONDS)
    finally:
        for task in (starting, *timers):
            task.cancel()
        await asyncio.wait([asyncio.create_task(app.stop())], timeout=MAX_STOP_SECONDS)


async def _checkpoint_regularly(agent: StageAgent) -> None:
    with health.watched(agent.loop):
        while True:
            await asyncio.gather(asyncio.sleep(agent.interval), asyncio.shield(agent.checkpoint()))


async def _watch(
    app: App, starting: asyncio.Task[None], agents: list[StageAgent], settings: Settings, layout: Layout
) -> None:
    """Returns when told to stop, and raises when the worker can no longer be trusted."""
    fix = "Start the worker again; nothing is lost."
    settled_at, topics = time.monotonic(), changes.Watch(settings, layout, {*stages.READS, *stages.WRITES})
    while not stopping.is_set():
        await asyncio.sleep(WATCH_SECONDS)
        _raise_any_failure(agents)
        reason = app.crash_reason or (starting.exception() if starting.done() else None)
        # Faust takes a refused login for an outage too, and would wait for ever.
        if reason or topics.is_due:
            await asyncio.to_thread(topics.check)
        if reason and not any(agent.reached() for agent in agents):
            await asyncio.to_thread(_begin_again_if_down, settings)
        if reason or app.should_stop:
            raise BatchscopeError(f"Kafka at {settings.kafka}", f"Faust stopped ({reason!r})", fix)
        if not app.rebalancing:
            settled_at = time.monotonic()
        elif time.monotonic() - settled_at > MAX_REBALANCE_SECONDS:
            raise BatchscopeError(f"Kafka at {settings.kafka}", "a rebalance never ended", fix)


def _begin_again_if_down(settings: Settings) -> None:
    """Faust gives up if no broker answers at its start, and cannot be started twice in one interpreter."""
    try:
        admin.connect(settings)
    except Unavailable:
        if not stopping.is_set():
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _raise_any_failure(agents: list[StageAgent]) -> None:
    for agent in agents:
        if agent.failure:
            raise agent.failure
