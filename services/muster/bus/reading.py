"""Reading one topic of either bus."""

from bisect import bisect_left
from collections.abc import AsyncGenerator
from contextlib import aclosing
from operator import attrgetter

from muster.bus.interface import Bus, BusError, Stored
from muster.model.topics import Topic

GLANCE_SECONDS = 0.02
"""A poll's length while catching up: the last offsets may be markers, which move the position and end no poll."""
IDLE_SECONDS = 5.0
GLANCES_BEFORE_DOUBT = 100


async def read_topic(bus: Bus, topic: Topic, start: int, end: int | None) -> AsyncGenerator[list[Stored]]:
    """Batches of the records from `start` up to `end`; without an end, for ever."""
    if end is not None and start >= end:
        return
    async with bus.reader({topic: start}) as reader:
        empty_polls = 0
        while end is None or await reader.position(topic) < end:
            records = (await reader.poll(IDLE_SECONDS if end is None else GLANCE_SECONDS)).get(topic, [])
            if wanted := records if end is None else records[: bisect_left(records, end, key=attrgetter("offset"))]:
                yield wanted
            empty_polls = 0 if records else empty_polls + 1
            # A reader waits for a lost broker in silence. Asking for the bounds turns that into an error.
            in_doubt = empty_polls % GLANCES_BEFORE_DOUBT == GLANCES_BEFORE_DOUBT - 1
            if end is not None and in_doubt and (await bus.bounds(topic))[1] < end:
                raise BusError(f"{topic} has become shorter while it was read")


async def read_range(bus: Bus, topic: Topic, start: int, end: int) -> list[Stored]:
    async with aclosing(read_topic(bus, topic, start, end)) as batches:
        return [record async for batch in batches for record in batch]


async def read_at(bus: Bus, topic: Topic, offset: int) -> Stored | None:
    """For an offset within the topic's bounds."""
    return next(iter(await read_range(bus, topic, offset, offset + 1)), None)


async def read_first(bus: Bus, topic: Topic, start: int, end: int) -> Stored | None:
    async with aclosing(read_topic(bus, topic, start, end)) as batches:
        async for batch in batches:
            return batch[0]
    return None


async def read_last(bus: Bus, topic: Topic) -> Stored | None:
    """The newest committed record. Markers and aborted records take offsets too, so it is searched for backwards."""
    first, end = await bus.bounds(topic)
    window = 16
    while end > first:
        start = max(first, end - window)
        if records := await read_range(bus, topic, start, end):
            return records[-1]
        end, window = start, min(window * 8, 10_000)
    return None
