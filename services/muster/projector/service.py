"""The projection service: read the log from where the views stand, and commit each batch."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import partial
from hashlib import sha256
from typing import TypeVar

from msgspec.structs import replace

from muster.bus.interface import Bus
from muster.bus.log import START, LogPosition, read_log
from muster.bus.reading import read_range
from muster.model.topics import Topic
from muster.projector.store import REMEDY, Overtaken, Store
from muster.views.database import ViewsError
from muster.views.rows import PositionRow

T = TypeVar("T")
Progress = Callable[[int], None]

logger = logging.getLogger(__name__)

STAND_BACK_SECONDS = 1.0
"""How long an overtaken projector leaves the database to the other, so that they do not fight over every batch."""


async def run_projector(
    bus: Bus, views_url: str, *, drain: bool = False, rebuild: bool = False, progress: Progress = lambda offset: None
) -> None:
    """Keep the views up to date until cancelled; with `drain`, until they reach the present end of the log."""
    projector = _Projector(bus, Store(views_url, bus.pool), progress)
    try:
        await projector.run(follow=not drain, rebuild=rebuild)
    finally:
        await projector.close()


class _Projector:
    def __init__(self, bus: Bus, store: Store, progress: Progress) -> None:
        self._bus = bus
        self._store = store
        self._progress = progress
        # The database is slow and blocks, and `muster up` runs the engine on this same event loop.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="muster-views")

    async def run(self, *, follow: bool, rebuild: bool) -> None:
        position = await self._in_thread(partial(self._store.resume, rebuild=rebuild))
        logger.info("the views in %s go on after event %d", self._store.name, position.seq)
        while True:
            try:
                return await self._project(position, follow=follow)
            except Overtaken:
                logger.debug("another projector has moved the views in %s", self._store.name)
                await asyncio.sleep(STAND_BACK_SECONDS)
                position = await self._in_thread(self._store.resume)

    async def close(self) -> None:
        """A batch that is being written is finished first."""
        closed = self._in_thread(self._store.close)
        self._thread.shutdown(wait=False)
        await closed

    async def _project(self, position: PositionRow, *, follow: bool) -> None:
        async with aclosing(read_log(self._bus, await self._find_in_log(position), follow=follow)) as batches:
            async for transactions in batches:
                entries = [entry for transaction in transactions for entry in transaction.entries]
                end = transactions[-1].position
                after = replace(
                    position, seq=end.seq, time=entries[-1].time, log_offset=end.offset, chain=end.hash.hex()
                )
                await self._in_thread(partial(self._store.advance, position, entries, after))
                position = after
                self._progress(end.offset)

    async def _find_in_log(self, position: PositionRow) -> LogPosition:
        """Records are chained by hash, so the last one applied vouches for all before it."""
        if not position.seq:
            return START
        offset, chain = position.log_offset, bytes.fromhex(position.chain)
        first, end = await self._bus.bounds(Topic.EVENTS)
        if offset > first:  # Otherwise the log has lost its beginning, which the reader reports if it matters.
            last = await read_range(self._bus, Topic.EVENTS, offset - 1, min(offset, end))
            if not last or sha256(last[0].value).digest() != chain:
                raise ViewsError(
                    f"the views in {self._store.name} are of another log than that of pool {position.pool} "
                    f"on this bus: {REMEDY}"
                )
        return LogPosition(offset, position.seq, chain)

    def _in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work)
