"""Whether the event loop still turns. The listener has threads of its own, so it can say when the loop does not."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Gauge

from muster.telemetry.metrics import NAMESPACE, REGISTRY

PULSE_SECONDS = 0.5
STUCK_SECONDS = 60.0
"""Far past any step of honest work, since the answer to a failed liveness check is a restart."""


class _Pulse:
    def __init__(self) -> None:
        self.beat()

    def beat(self) -> None:
        self.due = time.monotonic() + PULSE_SECONDS
        self.timer = asyncio.get_running_loop().call_later(PULSE_SECONDS, self.beat)


_pulses: list[_Pulse] = []


@contextmanager
def watching_loop() -> Iterator[None]:
    """Watches the running loop."""
    _pulses.append(pulse := _Pulse())
    try:
        yield
    finally:
        pulse.timer.cancel()
        _pulses.remove(pulse)


def stalled_seconds() -> float:
    now = time.monotonic()
    return max([0.0, *(now - pulse.due for pulse in _pulses.copy())])


Gauge(
    "event_loop_stall_seconds", "For how long the event loop has not turned.", namespace=NAMESPACE, registry=REGISTRY
).set_function(stalled_seconds)
