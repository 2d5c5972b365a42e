"""The engine: take a pool over, decide, and after any doubt recover from the log."""

import asyncio
import logging
from collections.abc import Callable

from muster.bus.interface import Bus, BusError, Clock, Fenced, Writer, wall_clock
from muster.bus.log import LogWriter
from muster.core.scheduler import Scheduler
from muster.core.state import State
from muster.engine.intake import open_intake
from muster.engine.quarantine import CoreFault, Quarantine
from muster.engine.recovery import Recovery
from muster.engine.tenure import Tenure, commit
from muster.model.events import Entry

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 10.0
DRAIN_ATTEMPTS = 5

logger = logging.getLogger(__name__)


async def run_engine(bus: Bus, *, drain: bool = False, json_outputs: bool = False) -> None:
    """Decide for the bus's pool until cancelled; with `drain`, until what is waiting now is answered and settled."""
    await Engine(bus, json_outputs=json_outputs).run(drain=drain)


class Engine:
    def __init__(
        self,
        bus: Bus,
        *,
        json_outputs: bool = False,
        clock: Clock = wall_clock,
        make_scheduler: Callable[[State, str], Scheduler] = Scheduler,
    ) -> None:
        self._bus = bus
        self._json_outputs = json_outputs
        self._clock = clock
        self._make_scheduler = make_scheduler
        self._quarantine = Quarantine()
        self._failures = 0
        """Failures of the bus since an input was last answered."""
        self._takeovers: tuple[Entry | None, ...] = ()
        """Its own latest takeover, which may not have been committed, and the one before it in the log."""

    async def run(self, *, drain: bool = False) -> None:
        while True:
            try:
                return await self._hold_pool(drain)
            except CoreFault as fault:
                logger.error("Deciding failed; recovering from the log", exc_info=fault.__cause__)
                self._quarantine.record(fault)
            except BusError as error:
                self._failures += 1
                if isinstance(error, Fenced) or not self._takeovers or (drain and self._failures >= DRAIN_ATTEMPTS):
                    raise
                logger.warning("Recovering from the log after a failure of the bus: %s", error)
                await asyncio.sleep(min(FIRST_PAUSE * 2 ** min(self._failures - 1, 10), LONGEST_PAUSE))

    async def _hold_pool(self, drain: bool) -> None:
        # Most of the work comes before the fence, so an engine that cannot run does not stop one that can.
        await self._bus.check_topics()
        recovery = Recovery(self._bus)
        await recovery.catch_up()
        if self._takeovers and recovery.takeover not in self._takeovers:
            raise Fenced(self._bus.pool)
        async with self._bus.writer() as writer:
            await recovery.catch_up()
            await recovery.check_inputs()
            tenure = await self._take_over(recovery, writer)
            try:
                async with open_intake(self._bus, recovery.state.offsets, self._clock) as intake:
                    await tenure.serve(intake, drain)
            finally:
                if tenure.answered:
                    self._failures = 0

    async def _take_over(self, recovery: Recovery, writer: Writer) -> Tenure:
        republished = await recovery.unpublished()
        scheduler = self._make_scheduler(recovery.state, self._bus.pool)
        scheduler.start(self._clock(), voided=len(recovery.log.tail))
        entries = scheduler.take()
        log = LogWriter(writer, recovery.log.head, json_outputs=self._json_outputs)
        self._takeovers = (entries[0], recovery.takeover)
        await commit(log, log.seal(entries, republished), {})
        logger.info("Deciding for pool %s from event %d", self._bus.pool, entries[0].seq)
        if recovery.log.tail or republished:
            logger.warning(
                "Mended a torn transaction: %d events voided, %d outputs published",
                len(recovery.log.tail),
                len(republished),
            )
        return Tenure(recovery.state, scheduler, log, self._quarantine, self._clock)
