"""Whether the process can do its work, and if not, why.

    with Condition("projector", "views", pool, "catching up") as views, Dependency("projector", "bus", pool) as kafka:
        end = await kafka.retry(lambda: bus.bounds(Topic.EVENTS), on=BusError)
        …
        views.ok()

The process is ready while it holds at least one condition and all are met. So every service holds one for as long as
it runs. A standby is ready: it does what it is there for.
"""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple, Self, TypeVar

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from muster.model.base import shorten
from muster.telemetry.metrics import REGISTRY, counter

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 5.0
REASON_LENGTH = 500

FAILURES = counter("dependency_failures", "Attempts to use a dependency that failed.", "service", "condition")

T = TypeVar("T")

logger = logging.getLogger(__name__)


class Status(NamedTuple):
    service: str
    condition: str
    pool: str
    reason: str | None
    """Why it is not met; None if it is."""


_held: list["Condition"] = []


def statuses() -> list[Status]:
    return [condition.status for condition in _held.copy()]


class Condition:
    """Counts towards readiness inside its `with` block. It begins unmet, for the reason given."""

    def __init__(self, service: str, name: str, pool: str, reason: str = "starting") -> None:
        self.status = Status(service, name, pool, reason)

    def __enter__(self) -> Self:
        _held.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _held.remove(self)

    @property
    def met(self) -> bool:
        return self.status.reason is None

    def ok(self) -> None:
        if not self.met:
            self.status = self.status._replace(reason=None)

    def fail(self, reason: str) -> None:
        """Whoever reaches /readyz reads the reason, so it holds no secret."""
        self.status = self.status._replace(reason=shorten(reason, REASON_LENGTH))


class Dependency(Condition):
    """A condition on something that can be down, named `bus`, `views` or `mqtt`. An outage is logged once."""

    def __init__(self, service: str, name: str, pool: str, reason: str = "connecting") -> None:
        super().__init__(service, name, pool, reason)
        self._down_since: float | None = None
        self._pause = FIRST_PAUSE

    async def retry(
        self, attempt: Callable[[], Awaitable[T]], *, on: type[Exception] | tuple[type[Exception], ...]
    ) -> T:
        """Call `attempt` until it returns. One that runs for long, such as following a log, calls `ok` as it goes.

        To open something: `await kafka.retry(lambda: stack.enter_async_context(open_bus(…)), on=BusError)`.
        """
        while True:
            try:
                result = await attempt()
            except on as error:
                await self.pause_after(error)
            else:
                self.ok()
                return result

    async def pause_after(self, error: Exception) -> None:
        """For a loop that retries by itself. Each pause is longer than the last, until `ok`."""
        self.down(str(error) or type(error).__name__)
        # Spread out, so that a server that returns is not met by every client at once.
        pause, self._pause = self._pause * random.uniform(0.5, 1), min(2 * self._pause, LONGEST_PAUSE)
        await asyncio.sleep(pause)

    def down(self, reason: str) -> None:
        """Count, log and fail, without pausing."""
        service, name, pool, _ = self.status
        FAILURES.labels(pool, service, name).inc()
        self.fail(reason)
        if self._down_since is None:
            self._down_since = time.monotonic()
            logger.warning("The %s waits and keeps trying: %s", service, reason, extra=self._fields)

    def ok(self) -> None:
        super().ok()
        if self._down_since is not None:
            service, name, _, _ = self.status
            seconds = time.monotonic() - self._down_since
            logger.info("The %s has its %s again, after %.1f s", service, name, seconds, extra=self._fields)
            self._down_since, self._pause = None, FIRST_PAUSE

    @property
    def _fields(self) -> dict[str, str]:
        return {"service": self.status.service, "condition": self.status.condition, "pool": self.status.pool}


class _Conditions(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        met: dict[tuple[str, str, str], bool] = {}
        for service, condition, pool, reason in statuses():  # Two of one name must not make two series.
            met[pool, service, condition] = met.get((pool, service, condition), True) and reason is None
        family = GaugeMetricFamily(
            "muster_ready", "1 if the condition is met.", labels=["pool", "service", "condition"]
        )
        for labels, value in met.items():
            family.add_metric(labels, value)
        yield family


REGISTRY.register(_Conditions())
