"""A pool's Kafka topics: creating them, and checking that they keep what they must."""

import asyncio
from collections.abc import Iterator, Mapping

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code

from muster.bus.interface import RETENTION, BusError
from muster.bus.kafka.cluster import MESSAGE_BYTES, RETRY_MS, Cluster
from muster.model.base import MusterError
from muster.model.topics import INPUT_TOPICS, Topic

TOPICS = (*INPUT_TOPICS, Topic.EVENTS, Topic.APP_STATES, Topic.ANSWERS)
REPLICAS = 3


def settings(topic: Topic) -> dict[str, str]:
    return {
        "cleanup.policy": "delete",
        "retention.ms": str(RETENTION[topic] // 1000 if topic in RETENTION else -1),
        "retention.bytes": "-1",
        "max.message.bytes": str(MESSAGE_BYTES),
        "message.timestamp.type": "LogAppendTime",
        "unclean.leader.election.enable": "false",
    }


async def create_missing(cluster: Cluster) -> None:
    async with cluster.admin() as admin, cluster.attempt("create topics on"):
        missing = await _missing(cluster, admin)
        if not missing:
            return
        replicas = min(REPLICAS, len((await admin.describe_cluster())["brokers"]))
        quorum = {"min.insync.replicas": str(max(1, replicas - 1))}
        response = await admin.create_topics(
            [NewTopic(cluster.name(topic), 1, replicas, topic_configs=settings(topic) | quorum) for topic in missing]
        )
        for name, code, message in response.topic_errors:
            # Another command may have been quicker.
            if code not in (0, TopicAlreadyExistsError.errno):
                raise MusterError(f"Kafka refuses to create the topic {name}: {message or for_code(code).__name__}")
        while await _missing(cluster, admin):
            await asyncio.sleep(RETRY_MS / 1000)


async def check(cluster: Cluster) -> None:
    async with cluster.admin() as admin, cluster.attempt("check topics on"):
        if missing := await _missing(cluster, admin):
            raise MusterError(f"the topic {cluster.name(missing[0])} has been deleted")
        topics = {cluster.name(topic): topic for topic in TOPICS}
        descriptions = await admin.describe_topics(list(topics))
        responses = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name) for name in topics])
    for description in descriptions:
        if (count := len(description["partitions"])) > 1:
            raise MusterError(f"the topic {description['topic']} has {count} partitions, and must have one")
    for code, message, _, name, entries in (resource for response in responses for resource in response.resources):
        if code:
            raise BusError(f"cannot read the settings of the topic {name}: {message or for_code(code).__name__}")
        actual = {key: value for key, value, *_ in entries}
        if wrong := list(_wrong_settings(topics[name], actual)):
            has = ", ".join(f"{key}={actual[key]}" for key in wrong)
            needs = ",".join(f"{key}={settings(topics[name])[key]}" for key in wrong)
            raise MusterError(f"the topic {name} has {has}, which is not safe: set {needs}")


async def _missing(cluster: Cluster, admin: AIOKafkaAdminClient) -> list[Topic]:
    # Asking for a topic by name would make a broker with auto-creation create it, with the wrong settings.
    present = set(await admin.list_topics())
    return [topic for topic in TOPICS if cluster.name(topic) not in present]


def _wrong_settings(topic: Topic, actual: Mapping[str, str]) -> Iterator[str]:
    """How long the other topics keep their records is the operator's choice: losing an unread input is noticed."""
    exact = []
    if topic is Topic.EVENTS:
        exact = ["cleanup.policy", "retention.ms", "retention.bytes"]
    elif topic in INPUT_TOPICS:
        exact = ["cleanup.policy", "message.timestamp.type"]
    yield from (key for key in exact if actual[key] != settings(topic)[key])
    if int(actual["max.message.bytes"]) < MESSAGE_BYTES:
        yield "max.message.bytes"
