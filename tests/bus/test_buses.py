"""The promises of the bus interface, on both buses."""

import asyncio

import pytest

from muster.bus.interface import POLL_BYTES, RECORD_BYTES, BusError, Fenced, Outgoing, wall_clock
from muster.bus.reading import read_last, read_range
from muster.model.base import MusterError
from muster.model.topics import Topic


async def values(bus, topic):
    return [record.value for record in await read_range(bus, topic, *await bus.bounds(topic))]


async def next_poll(reader, **options):
    async with asyncio.timeout(60):
        while not (found := await reader.poll(1, **options)):
            pass
    return found


async def test_appended_records_come_back_in_order_with_offset_and_time(site):
    before = wall_clock() // 1000 * 1000
    async with site.open() as bus:
        assert await bus.bounds(Topic.ASKS) == (0, 0)
        assert await bus.append(Topic.ASKS, [b"a", b""]) == [0, 1]
        assert await bus.append(Topic.ASKS, []) == []
    async with site.open() as bus:
        assert await bus.append(Topic.ASKS, [b"c"]) == [2]
        assert await bus.bounds(Topic.ASKS) == (0, 3)
        records = await read_range(bus, Topic.ASKS, 1, 3)
    assert [(record.offset, record.value) for record in records] == [(1, b""), (2, b"c")]
    assert all(before <= record.time <= wall_clock() for record in records)


async def test_a_waiting_reader_gets_what_another_client_appends(site):
    async with site.open() as bus, site.open() as other, bus.reader({Topic.ASKS: 0, Topic.NODES: 0}) as reader:
        assert await reader.poll(0.01) == {}
        waiting = asyncio.create_task(next_poll(reader))
        await other.append(Topic.NODES, [b"n"])
        assert [record.value for record in (await waiting)[Topic.NODES]] == [b"n"]
        assert (await reader.position(Topic.NODES), await reader.position(Topic.ASKS)) == (1, 0)


async def test_a_poll_keeps_to_its_limit_and_its_topics(site):
    async with site.open() as bus:
        await bus.append(Topic.ASKS, [b"a"] * 5)
        await bus.append(Topic.NODES, [b"n"] * 5)
        async with bus.reader({Topic.ASKS: 0, Topic.NODES: 0}) as reader:
            found = await next_poll(reader, limit=3, topics=[Topic.NODES])
            assert {topic: len(records) for topic, records in found.items()} == {Topic.NODES: 3}
            assert (await reader.position(Topic.NODES), await reader.position(Topic.ASKS)) == (3, 0)


async def test_large_records_all_arrive_a_bounded_amount_at_a_time(site):
    sent = [bytes([n]) * 400_000 for n in range(30)] + [b"x" * RECORD_BYTES]
    received = []
    async with site.open() as bus:
        assert await bus.append(Topic.ASKS, sent) == list(range(len(sent)))
        async with bus.reader({Topic.ASKS: 0}) as reader:
            while len(received) < len(sent):
                batch = [record.value for record in (await next_poll(reader))[Topic.ASKS]]
                assert sum(map(len, batch[:-1])) < POLL_BYTES
                received += batch
        assert received == sent
        with pytest.raises(MusterError, match="past the bus's limit"):
            await bus.append(Topic.ASKS, [b"fits", b"x" * (RECORD_BYTES + 1)])
        assert await bus.bounds(Topic.ASKS) == (0, len(sent))


async def test_a_transaction_is_readable_as_soon_as_it_is_committed(site):
    async with site.open() as bus, bus.writer() as writer:
        assert await read_last(bus, Topic.ANSWERS) is None
        for n in range(5):
            outputs = [Outgoing(Topic.ANSWERS, b"id", b"answer %d" % n), Outgoing(Topic.APP_STATES, b"app", b"state")]
            await writer.commit([b"e%d" % n], outputs, {Topic.ASKS: n})
            last = await read_last(bus, Topic.ANSWERS)
            assert (last.key, last.value) == (b"id", b"answer %d" % n)
        assert await values(bus, Topic.EVENTS) == [b"e0", b"e1", b"e2", b"e3", b"e4"]


async def test_a_new_writer_fences_the_last_but_not_another_pools(site):
    async with site.open() as bus, site.open() as rival, site.open("gpu") as other_pool:
        async with bus.writer() as old, other_pool.writer() as unrelated:
            await old.commit([b"old"], [], {})
            async with rival.writer() as new:
                with pytest.raises(Fenced, match="another engine has taken over pool 'default'"):
                    await old.commit([b"stale"], [Outgoing(Topic.ANSWERS, b"id", b"stale")], {})
                await new.commit([b"new"], [], {})
            await unrelated.commit([b"gpu"], [], {})
        assert await values(bus, Topic.EVENTS) == [b"old", b"new"]
        assert await values(bus, Topic.ANSWERS) == []
        assert await values(other_pool, Topic.EVENTS) == [b"gpu"]


async def test_a_position_past_the_end_is_an_error(site):
    async with site.open() as bus, bus.reader({Topic.ASKS: 7}) as reader:
        with pytest.raises(BusError, match="offset 7 is outside"):
            await next_poll(reader)


async def test_clients_that_open_a_new_bus_at_once_all_get_their_own_offsets(site):
    async def client(n):
        async with site.open() as bus:
            await bus.check_topics()
            return await bus.append(Topic.ASKS, [b"%d" % n] * 10)

    offsets = await asyncio.gather(*map(client, range(5)))
    assert sorted(offset for batch in offsets for offset in batch) == list(range(50))
