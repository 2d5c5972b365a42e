"""A look at a pool's topics now and then. A reader waits in silence for one that has been deleted."""

import asyncio
import logging

from muster.bus.interface import Bus, BusError
from muster.model.base import MusterError
from muster.telemetry.readiness import Condition

INSPECT_SECONDS = 300.0
"""On Kafka each look lists every topic of the cluster, which is dear on a large one."""

logger = logging.getLogger(__name__)


async def inspect_topics(bus: Bus) -> None:
    """It fails readiness and stops nothing: a pool with an unsafe setting is better served than not."""
    with Condition("engine", "topics", bus.pool) as topics:
        topics.ok()
        while True:
            await asyncio.sleep(INSPECT_SECONDS)
            try:
                await bus.check_topics()
            except BusError:
                pass  # An outage says nothing of the topics, and has its own conditions.
            except MusterError as error:
                if topics.met:
                    logger.error("Pool %s needs an operator: %s", bus.pool, error)
                topics.fail(str(error))
            else:
                topics.ok()
