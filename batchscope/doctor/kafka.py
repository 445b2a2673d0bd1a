"""Whether the topics are as the pipeline needs them."""

from collections.abc import Iterator, Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, TopicDescription  # type: ignore[attr-defined]

from batchscope.processors import stages
from batchscope.runtime.kafka import admin, changes, client, rights, security
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.errors import BatchscopeError, Forbidden
from batchscope.schemas.findings import Finding, Severity
from batchscope.schemas.topics import Topic

DAY_MS = 86_400_000


def examine(settings: Settings) -> Iterator[Finding]:
    place = f"Kafka at {settings.kafka}"
    connection = admin.connect(settings)
    if settings.kafka_security == "sasl_plaintext" and settings.kafka_sasl_mechanism == "PLAIN":
        yield Finding(Severity.NOTE, place, "the password travels unencrypted", "Prefer sasl_ssl.")
    if admin.may_have_acls(connection, settings):
        yield Finding(Severity.NOTE, place, "the other roles' rights were not checked", rights.listing(settings))
    with client.reaching(settings):
        found, missing = admin.survey(connection, settings)
        if missing:
            severity = Severity.NOTE if settings.kafka_create_topics else Severity.ERROR
            cause = f"these topics do not exist: {_names(missing, settings)}"
            yield Finding(severity, place, cause, "Run `batchscope setup` as a user that may create them.")
        if hidden := [topic for topic in topics.ALL if topic not in found and topic not in missing]:
            cause = f"{security.who(settings)} may not see these topics: {_names(hidden, settings)}"
            fix = "docs/security.md lists the ACLs of each role."
            yield Finding(Severity.NOTE if found or missing else Severity.ERROR, place, cause, fix)
        yield from _partitions(found, settings)
        yield from _configurations(connection, list(found), settings)


def _names(some: list[Topic], settings: Settings) -> str:
    if len(some) == len(topics.ALL):
        return f"{settings.prefix}.*"
    return ", ".join(topic.full_name(settings.prefix) for topic in some)


def _partitions(found: Mapping[Topic, TopicDescription], settings: Settings) -> Iterator[Finding]:
    for stage in stages.ALL:
        if stage.changelog and stage.changelog in found and stage.input in found:
            state, source = found[stage.changelog], found[stage.input]
            if len(state.partitions) != len(source.partitions):
                cause = f"it has {len(state.partitions)} partitions, and {source.name} has {len(source.partitions)}"
                yield Finding(Severity.ERROR, f"topic {state.name}", cause, changes.FIXED)
    try:
        counts = {topic: len(found[topic].partitions) for topic in stages.KEYED if topic in found}
        changes.check_partitions(settings, "process", counts)
    except Forbidden:
        cause = "whether partitions were added was not checked"
        yield Finding(Severity.NOTE, f"Kafka at {settings.kafka}", cause, "That needs Describe on the workers' group.")
    except BatchscopeError as error:
        yield Finding(Severity.ERROR, error.place, error.cause, error.fix)
    for description in found.values():
        place = f"topic {description.name}"
        if any(part.leader is None or len(part.isr) < len(part.replicas) for part in description.partitions):
            yield Finding(Severity.WARNING, place, "some replicas are offline or behind", "Check the brokers.")
        replicas = min(len(part.replicas) for part in description.partitions)
        if replicas < (settings.kafka_replication or 0):
            cause = f"its replication factor is {replicas}, and kafka_replication is {settings.kafka_replication}"
            yield Finding(Severity.WARNING, place, cause, "Add replicas with kafka-reassign-partitions.sh.")


def _configurations(connection: AdminClient, visible: list[Topic], settings: Settings) -> Iterator[Finding]:
    resources = {topic: ConfigResource("topic", topic.full_name(settings.prefix)) for topic in visible}
    if not resources:
        return
    answers = connection.describe_configs(list(resources.values()), request_timeout=settings.kafka_timeout_seconds)
    unchecked = []
    for topic, resource in resources.items():
        try:
            config = {name: entry.value for name, entry in answers[resource].result().items()}
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise
            unchecked.append(topic)
        else:
            yield from _retention(topic, config, settings)
    if unchecked:
        cause = f"the retention and cleanup policy of {_names(unchecked, settings)} were not checked"
        yield Finding(Severity.NOTE, f"Kafka at {settings.kafka}", cause, "That needs the right DescribeConfigs.")


def _retention(topic: Topic, config: Mapping[str, str], settings: Settings) -> Iterator[Finding]:
    name = topic.full_name(settings.prefix)

    def finding(severity: Severity, cause: str, change: str) -> Finding:
        command = f"kafka-configs.sh --bootstrap-server {settings.kafka} --alter --topic {name} --add-config {change}"
        return Finding(severity, f"topic {name}", cause, f"Run: {command}")

    if "compact" in config.get("cleanup.policy", ""):
        yield finding(Severity.ERROR, "it is compacted, which drops records that are needed", "cleanup.policy=delete")
    # State is rebuilt from these. How long the others are kept is the site's choice.
    holds_state = topic not in topics.PUBLIC or topic.retention_days is None
    severity = Severity.WARNING if holds_state else Severity.NOTE
    days, kept = admin.retention_days(topic, settings), int(config.get("retention.ms", -1))
    wanted = -1 if days is None else round(days * DAY_MS)
    if kept >= 0 and (days is None or kept < wanted):
        instead = "for ever" if days is None else f"{days:g}"
        cause = f"it keeps records for {kept / DAY_MS:.3g} days instead of {instead}"
        yield finding(severity, cause, f"retention.ms={wanted}")
    if (size := int(config.get("retention.bytes", -1))) >= 0:
        yield finding(severity, f"it drops records beyond {size} bytes a partition", "retention.bytes=-1")
