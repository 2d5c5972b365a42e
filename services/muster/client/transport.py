"""What a client needs of its way to a pool, and how that way is chosen."""

import os
from collections.abc import AsyncGenerator, Collection
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from muster.bus.records import AnswerRecord, AppStateRecord
from muster.client.contact import Contact, contact_for, find_site
from muster.client.errors import Unavailable
from muster.client.queries import Query
from muster.client.records import LogChunk, Page, Receipt
from muster.model.base import MusterError
from muster.model.inputs import Input

T = TypeVar("T")


class Transport(Protocol):
    """Inputs reach it checked, and with an id."""

    name: str
    """The pool, for messages."""
    has_logs: bool

    async def publish(self, input: Input) -> Receipt: ...

    async def answer(self, receipt: Receipt, timeout: float) -> AnswerRecord: ...

    async def request(self, input: Input, timeout: float) -> AnswerRecord: ...

    def changes(self, after: int | None, apps: Collection[str]) -> AsyncGenerator[AppStateRecord | int]:
        """A number is a position to resume after. One always comes first."""

    async def read(self, query: Query[T]) -> Page[T]: ...

    async def logs(self, placement: int, offset: int, min_seq: int) -> LogChunk: ...

    async def close(self) -> None: ...


def choose_transport(
    gateway: str | None,
    token: str | None,
    ca_file: str | Path | None,
    bus: str | Path | None,
    pool: str | None,
    prefix: str | None,
    views: str | None,
) -> Transport:
    """Each transport is imported only if it is chosen: either one's libraries would slow the other's start."""
    if bus is not None:
        if gateway is not None:
            raise MusterError("give a gateway or a bus, not both")
        from muster.client.on_bus import BusTransport

        return BusTransport(str(bus), pool or "default", prefix or "muster", views)
    token = token or os.environ.get("MUSTER_TOKEN")
    if url := gateway or os.environ.get("MUSTER_GATEWAY"):
        return to_gateway(url, token, pool, ca_file or os.environ.get("MUSTER_CA_FILE"))
    if own := to_own_pool(token, None, pool, prefix):
        return own
    raise Unavailable("no `muster up` of yours runs on this machine: start one, or name a gateway or a bus")


def to_gateway(url: str, token: str | None, pool: str | None, ca_file: str | Path | None) -> Transport:
    from muster.client.over_http import HttpTransport

    if not token:
        raise MusterError("a gateway wants a token: set MUSTER_TOKEN to one from `muster token issue`")
    contact = Contact(url, token)
    return HttpTransport(lambda: contact, pool, ca_file)


def to_own_pool(token: str | None, bus: str | None, pool: str | None, prefix: str | None) -> Transport | None:
    """Through the gateway of this user's `muster up`, as its owner unless a token says otherwise."""
    if not (site := find_site(bus, pool, prefix)):
        return None
    from muster.client.over_http import HttpTransport

    return HttpTransport(partial(contact_for, site), token=token)
