"""Ordinary clients of Kafka, with none of Muster's code."""

import asyncio
import json
import subprocess

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from tests.chaos.checker.inputs import INPUT_TOPICS

TIMEOUTS = {"request_timeout_ms": 5000, "metadata_max_age_ms": 3000}
LINGER_SECONDS = 0.05
SEND_SECONDS = 8
BATCH_INPUTS = 500


def topic_name(topic):
    return f"muster.default.{topic}"


class Sender:
    """Sends each input until the bus acknowledges it. One that timed out may be there all the same, so some repeat."""

    def __init__(self, servers):
        self.acknowledged = []
        self.retries = 0
        self._producer = AIOKafkaProducer(bootstrap_servers=servers, acks="all", max_batch_size=900_000, **TIMEOUTS)
        self._waiting = {topic: [] for topic in INPUT_TOPICS}

    @property
    def backlog(self):
        return sum(map(len, self._waiting.values()))

    def send(self, topic, value):
        self._waiting[topic].append(value)

    async def run(self):
        try:
            await self._producer.start()
            await asyncio.gather(*map(self._deliver, self._waiting))
        finally:
            await _stop(self._producer)

    async def _deliver(self, topic):
        waiting = self._waiting[topic]
        while True:
            await asyncio.sleep(LINGER_SECONDS)
            if not (values := waiting[:BATCH_INPUTS]):
                continue
            try:
                first = await asyncio.wait_for(self._send_batch(topic, values), SEND_SECONDS)
            except (KafkaError, TimeoutError):
                self.retries += len(values)
            else:
                self.acknowledged += [(topic, offset, value) for offset, value in enumerate(values, first)]
                del waiting[: len(values)]

    async def _send_batch(self, topic, values):
        batch = self._producer.create_batch()
        for value in values:
            assert batch.append(key=None, value=value, timestamp=None)
        sent = await self._producer.send_batch(batch, topic_name(topic), partition=0)
        return (await asyncio.shield(sent)).offset


async def consume(servers, topic, take, *, follow):
    """Call `take(offset, value)` for each committed record; without `follow`, up to the present end."""
    partition, position = TopicPartition(topic_name(topic), 0), 0
    settings = {"isolation_level": "read_committed", "auto_offset_reset": "none", "enable_auto_commit": False}
    while True:
        consumer = AIOKafkaConsumer(bootstrap_servers=servers, **settings, **TIMEOUTS)
        try:
            await consumer.start()
            consumer.assign([partition])
            consumer.seek(partition, position)
            end = None if follow else (await consumer.end_offsets([partition]))[partition]
            while follow or await consumer.position(partition) < end:
                for record in (await consumer.getmany(timeout_ms=200)).get(partition, ()):
                    take(record.offset, record.value)
                    position = record.offset + 1
            return
        except KafkaError:
            await asyncio.sleep(0.5)
        finally:
            await _stop(consumer)


async def read_topic(servers, topic):
    records = {}
    await consume(servers, topic, records.__setitem__, follow=False)
    return records


async def partitions(servers):
    """The leader and the replicas in sync of every topic's partitions; nothing if the cluster does not say."""
    topics = (await _kcat(servers, "-L")).get("topics", [])
    return {(topic["topic"], each["partition"]): each for topic in topics for each in topic["partitions"]}


async def end_offsets(servers, topics):
    """Nothing if the cluster does not say."""
    found = await _kcat(servers, "-Q", *(f"-t{topic_name(topic)}:0:-1" for topic in topics))
    ends = {topic: found[topic_name(topic)]["0"]["offset"] for topic in topics} if found else {}
    return ends if all(end >= 0 for end in ends.values()) else {}


async def _kcat(servers, *arguments):
    command = ["kcat", "-J", "-m", "15", "-b", servers, *arguments]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True)
    return {} if done.returncode else json.loads(done.stdout)


async def _stop(client):
    """In a task of its own, because stop() lets the cancellation of aiokafka's inner tasks escape."""
    await asyncio.wait([asyncio.ensure_future(client.stop())], timeout=5)
