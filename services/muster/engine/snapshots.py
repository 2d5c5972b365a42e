"""Snapshots on their topic: cut into chunks, and believed only if whole, of this version and of this log."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from hashlib import sha256

import msgspec

from muster.bus.interface import Bus, BusError
from muster.bus.log import LogPosition
from muster.bus.reading import read_at, read_range
from muster.engine.folded import FOLD_VERSION
from muster.model.base import MusterError, shorten
from muster.model.topics import Topic

CHUNK_BYTES = 900_000
MOST_CHUNKS = 512
TRIED = 3
"""How many snapshots are looked at, from the newest back."""
WINDOW = 16
PATIENCE_SECONDS = 10.0
"""Kafka's client waits for a topic that has been deleted to come back."""

logger = logging.getLogger(__name__)


class Snapshot(msgspec.Struct, frozen=True):
    version: str
    time: int
    position: LogPosition
    image: bytes


class Chunk(msgspec.Struct, frozen=True):
    sha256: bytes
    """Of all the parts together."""
    index: int
    count: int
    part: bytes


def cut(snapshot: Snapshot) -> list[bytes]:
    whole = msgspec.msgpack.encode(snapshot)
    starts, digest = range(0, len(whole), CHUNK_BYTES), sha256(whole).digest()
    if len(starts) > MOST_CHUNKS:
        raise MusterError(f"its {len(whole):,} bytes are past the limit of {MOST_CHUNKS * CHUNK_BYTES:,}")
    chunks = (Chunk(digest, index, len(starts), whole[at : at + CHUNK_BYTES]) for index, at in enumerate(starts))
    return [msgspec.msgpack.encode(chunk) for chunk in chunks]


def ignore(pool: str, reason: str) -> None:
    logger.warning("Ignoring a snapshot of pool %s: %s", pool, reason)


async def usable_snapshots(bus: Bus) -> AsyncGenerator[Snapshot]:
    """The newest first."""
    try:
        async with aclosing(_whole_snapshots(bus)) as snapshots:
            async for snapshot in snapshots:
                if objection := await _objection(bus, snapshot):
                    ignore(bus.pool, objection)
                else:
                    yield snapshot
    except (BusError, TimeoutError) as error:
        await bus.bounds(Topic.EVENTS)  # If the whole bus is down, waiting for it is quicker than a full replay.
        ignore(bus.pool, str(error) or "the snapshots topic does not answer, and may have been deleted")


async def _objection(bus: Bus, snapshot: Snapshot) -> str | None:
    if snapshot.version != FOLD_VERSION:
        return f"it is from version {shorten(snapshot.version)}, and this is {FOLD_VERSION}"
    offset, seq, digest = snapshot.position
    first, end = await bus.bounds(Topic.EVENTS)
    record = await read_at(bus, Topic.EVENTS, offset - 1) if first < offset <= end else None
    if not record or sha256(record.value).digest() != digest:
        return f"it is of another log, since this one does not have its event {seq} at offset {offset - 1}"
    return None


async def _whole_snapshots(bus: Bus) -> AsyncGenerator[Snapshot]:
    """An engine that has been replaced may still be writing, so the chunks of two can be mixed."""
    gathered: dict[bytes, dict[int, bytes]] = {}
    finished = 0
    async with aclosing(_chunks_backwards(bus)) as chunks:
        async for chunk in chunks:
            if chunk.sha256 not in gathered and finished + len(gathered) == TRIED:
                break
            parts = gathered.setdefault(chunk.sha256, {})
            parts[chunk.index] = chunk.part
            if chunk.index > 0:
                continue
            finished += 1
            if len(gathered.pop(chunk.sha256)) != chunk.count:
                ignore(bus.pool, f"it is incomplete, with {len(parts)} of {chunk.count} chunks")
            elif snapshot := _join(chunk.sha256, parts):
                yield snapshot
            else:
                ignore(bus.pool, "it is damaged")
    for _ in gathered:
        ignore(bus.pool, "it is incomplete, without its first chunk")


def _join(digest: bytes, parts: dict[int, bytes]) -> Snapshot | None:
    whole = b"".join(parts[index] for index in sorted(parts))
    try:
        return msgspec.msgpack.decode(whole, type=Snapshot) if sha256(whole).digest() == digest else None
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


async def _chunks_backwards(bus: Bus) -> AsyncGenerator[Chunk]:
    async with asyncio.timeout(PATIENCE_SECONDS):
        first, end = await bus.bounds(Topic.SNAPSHOTS)
    first, told = max(first, end - TRIED * MOST_CHUNKS), False
    for upto in range(end, first, -WINDOW):
        for record in reversed(await read_range(bus, Topic.SNAPSHOTS, max(first, upto - WINDOW), upto)):
            try:
                yield msgspec.msgpack.decode(record.value, type=Chunk)
            except (msgspec.DecodeError, ValueError, RecursionError):
                if not told:
                    ignore(bus.pool, f"it is damaged at offset {record.offset}")
                told = True
