"""What a service needs of one pool's topics. Kafka and the embedded bus both keep these promises."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from muster.model.base import MusterError
from muster.model.topics import Topic


class BusError(MusterError):
    """The bus failed. If that was during a commit, its outcome is unknown."""


class Fenced(BusError):
    """A newer writer has taken the pool over."""


class Stored(NamedTuple):
    offset: int
    time: int
    """When the bus appended it, in Unix microseconds."""
    key: bytes | None
    value: bytes


class Outgoing(NamedTuple):
    topic: Topic
    key: bytes | None
    value: bytes


class Reader(Protocol):
    """Committed records only, in each topic's order. Offsets may have holes."""

    async def poll(self, timeout: float, limit: int = 2000) -> dict[Topic, list[Stored]]:
        """Up to `limit` records of each topic, as soon as there are any; nothing after `timeout` seconds."""

    async def position(self, topic: Topic) -> int:
        """The offset to be read next."""


class Writer(Protocol):
    async def commit(self, events: Sequence[bytes], outputs: Sequence[Outgoing], consumed: Mapping[Topic, int]) -> None:
        """Write one transaction. `consumed` holds next offsets, for lag monitors. After any error, drop the writer."""


class Bus(Protocol):
    pool: str

    async def append(self, topic: Topic, values: Sequence[bytes]) -> list[int]:
        """Store inputs durably and in order, and return their offsets."""

    async def bounds(self, topic: Topic) -> tuple[int, int]:
        """The first offset still held, and the position at which a reader has seen all that is committed."""

    def reader(self, positions: Mapping[Topic, int]) -> AbstractAsyncContextManager[Reader]: ...

    def writer(self) -> AbstractAsyncContextManager[Writer]:
        """Become the pool's one writer, fencing the last."""
