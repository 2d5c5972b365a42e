"""The bridge's I/O. A bus that fails stops no heartbeat, and a broker that fails stops no reading of the log."""

import asyncio
import logging
import secrets
from contextlib import aclosing

from muster.bridge.reconciler import PEERS, Reconciler, Timeouts
from muster.bus.codec import encode_input
from muster.bus.interface import Bus, BusError
from muster.bus.log import START, read_log
from muster.link.messages import Actual, BadMessage, decode, encode
from muster.link.wire import ANY, Address, Channel, Connected, Letter, Network, Wire
from muster.model.topics import Topic

STEP_SECONDS = 0.01
"""The least time between steps. A step reads only each node's latest report, so one that floods costs little."""
RETRY_SECONDS = 1.0

logger = logging.getLogger(__name__)


async def run_bridge(bus: Bus, network: Network, timeouts: Timeouts) -> None:
    """Serve the pool's agents until cancelled."""
    await _Bridge(bus, Reconciler(await _identify_log(bus), timeouts), timeouts).run(network)


async def _identify_log(bus: Bus) -> str:
    """The hash of its first transaction, which holds the microsecond at which it began."""
    if not (await bus.bounds(Topic.EVENTS))[1]:
        logger.info("Waiting for an engine to begin the log of pool %s", bus.pool)
    async with aclosing(read_log(bus, follow=True)) as batches:
        return (await anext(batches))[0].position.hash.hex()[:16]


class _Bridge:
    def __init__(self, bus: Bus, reconciler: Reconciler, timeouts: Timeouts) -> None:
        self._bus = bus
        self._reconciler = reconciler
        self._timeouts = timeouts
        self._position = START
        self._echo = Address(Channel.ECHO, secrets.token_hex(8))
        self._unanswered_echo: bytes | None = None
        self._reports: dict[str, bytes] = {}
        self._garbled: set[str] = set()
        self._inputs: asyncio.Queue[bytes] = asyncio.Queue()
        self._news = asyncio.Event()

    async def run(self, network: Network) -> None:
        await self._read(follow=False)  # An earlier state would stop members that have been placed since.
        logger.info("Serving the agents of pool %s from event %d", self._bus.pool, self._position.seq)
        async with network.attach(Address(Channel.ACTUAL, ANY), self._echo) as wire, asyncio.TaskGroup() as tasks:
            for work in (self._follow(), self._append(), self._listen(wire), self._beat(wire), self._act(wire)):
                tasks.create_task(work)

    async def _read(self, *, follow: bool) -> None:
        async with aclosing(read_log(self._bus, self._position, follow=follow)) as batches:
            async for transactions in batches:
                for transaction in transactions:
                    for entry in transaction.entries:
                        self._reconciler.observe(entry)
                self._position = transactions[-1].position
                self._news.set()

    async def _follow(self) -> None:
        while True:
            try:
                await self._read(follow=True)
            except BusError as error:
                await _pause_after(error)

    async def _append(self) -> None:
        while True:
            inputs = [await self._inputs.get(), *(self._inputs.get_nowait() for _ in range(self._inputs.qsize()))]
            while True:
                try:
                    await self._bus.append(Topic.NODES, inputs)
                    break
                except BusError as error:
                    await _pause_after(error)

    async def _listen(self, wire: Wire) -> None:
        while True:
            match await wire.receive():
                case Connected():
                    self._reconciler.greet()
                case Letter(self._echo, payload) if payload == self._unanswered_echo:
                    self._unanswered_echo = None
                case Letter(Address(Channel.ACTUAL, node), payload):
                    self._reports[node] = payload
            self._news.set()

    async def _beat(self, wire: Wire) -> None:
        while True:
            self._unanswered_echo = secrets.token_hex(8).encode()
            wire.send(Letter(self._echo, self._unanswered_echo))
            await asyncio.sleep(self._timeouts.beat)
            self._reconciler.beat(echoed=self._unanswered_echo is None)
            self._news.set()

    async def _act(self, wire: Wire) -> None:
        while True:
            await self._news.wait()
            self._news.clear()
            while self._reports:
                self._hear(*self._reports.popitem())
            step = self._reconciler.step()
            for input in step.inputs:
                self._inputs.put_nowait(encode_input(input))
            for node, desired in step.desired.items():
                wire.send(Letter(Address(Channel.DESIRED, node), encode(desired)))
            await asyncio.sleep(STEP_SECONDS)

    def _hear(self, node: str, payload: bytes) -> None:
        try:
            self._reconciler.hear(node, decode(payload, Actual))
            self._garbled.discard(node)
        except BadMessage as error:
            if node not in self._garbled and len(self._garbled) < PEERS:
                self._garbled.add(node)
                logger.warning("Passing over a report of node %s: %s", node, error)


async def _pause_after(error: BusError) -> None:
    logger.warning("Trying again after a failure of the bus: %s", error)
    await asyncio.sleep(RETRY_SECONDS)
