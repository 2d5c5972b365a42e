"""The client. The blocking one is this one, run on a thread."""

import asyncio
import logging
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Self, TypeVar, cast

import msgspec
from msgspec.structs import replace

from muster.bus.records import AnswerRecord, AppStateRecord
from muster.client import queries
from muster.client.errors import RequestRefused, Unavailable
from muster.client.queries import PAGE_ITEMS
from muster.client.records import Allocation, App, Ask, LogChunk, Node, Page, Queue, Receipt, Reservation
from muster.client.transport import Transport, choose_transport
from muster.model.base import shorten
from muster.model.inputs import Input
from muster.model.parsing import encode_json, parse_json
from muster.model.refusals import BadInput, RefusalCode
from muster.model.reservations import ReservationState
from muster.model.states import ENDED_STATES, AllocationState, AppState

T = TypeVar("T")
AnyInput = TypeVar("AnyInput", bound=Input)

logger = logging.getLogger(__name__)

ANSWER_SECONDS = 30.0
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 5.0


class AsyncClient:
    """A connection to one pool: through a `gateway`, or straight on a `bus`.

    With neither, it takes MUSTER_GATEWAY and MUSTER_TOKEN, or else finds the `muster up` that this user runs on this
    machine. Its reads reflect every input whose answer it has seen.
    """

    def __init__(
        self,
        gateway: str | None = None,
        *,
        token: str | None = None,
        ca_file: str | Path | None = None,
        bus: str | Path | None = None,
        pool: str | None = None,
        prefix: str | None = None,
        views: str | None = None,
    ) -> None:
        self._start(choose_transport(gateway, token, ca_file, bus, pool, prefix, views))

    def _start(self, transport: Transport) -> None:
        self._transport = transport
        self._seen = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    # Inputs

    async def request(self, input: Input, *, timeout: float = ANSWER_SECONDS) -> AnswerRecord:
        """Publish an input and await its answer. A refusal, or a Rejected application, raises `RequestRefused`."""
        answer = self._note(await self._transport.request(_prepared(input), timeout))
        if answer.refusal:
            raise RequestRefused(answer.refusal.code, answer.refusal.message)
        if answer.rejection:
            raise RequestRefused("rejected", f"the application is Rejected: {answer.rejection}")
        return answer

    async def publish(self, input: Input) -> Receipt:
        """Return once the input is stored, without waiting for an engine."""
        return await self._transport.publish(_prepared(input))

    async def answer(self, receipt: Receipt, *, timeout: float = ANSWER_SECONDS) -> AnswerRecord:
        """What became of a published input. A refusal is returned like any other answer."""
        return self._note(await self._transport.answer(receipt, timeout))

    # States

    @asynccontextmanager
    async def subscribe(
        self, *, after: int | None = None, apps: Collection[str] = ()
    ) -> AsyncIterator[AsyncIterator[AppStateRecord]]:
        """Every change of state after a sequence number, once and in order, through any loss of the connection.

        Without `after` it begins as the block is entered; 0 begins with the oldest change that the bus holds.
        """
        names = frozenset([apps] if isinstance(apps, str) else apps)
        async with aclosing(self._transport.changes(after, names)) as first:
            start = await anext(first)
            assert isinstance(start, int)
            async with aclosing(self._resuming(first, start, names)) as changes:
                yield changes

    async def wait(self, app: str | int, *, timeout: float | None = None) -> App:
        """An application once it has ended, by its name or its submission. Past the timeout: `TimeoutError`."""
        async with asyncio.timeout(timeout):
            found, seq = await self._find(app)
            if found.state in ENDED_STATES:
                return found
            async with self.subscribe(after=seq, apps=[found.app]) as changes:
                async for change in changes:
                    if change.submission == found.submission and change.state in ENDED_STATES:
                        break
            return await self.app(found.submission)

    # Views

    async def app(self, app: str | int) -> App:
        """The latest application of a name, or the one of a submission."""
        return (await self._find(app))[0]

    async def apps(
        self,
        *,
        queue: str | None = None,
        user: str | None = None,
        states: Collection[AppState] = (),
        limit: int | None = None,
    ) -> list[App]:
        """Newest first, with ended ones and namesakes. `queue` takes in those below it."""
        query = queries.AppQuery(queue=queue, user=user, state=tuple(states), descending=True)
        return await self._list(query, limit)

    async def asks(self, submission: int) -> list[Ask]:
        return await self._list(queries.AskQuery(submission=submission))

    async def allocations(
        self,
        *,
        submission: int | None = None,
        node: str | None = None,
        states: Collection[AllocationState] = (),
        after: int | None = None,
        limit: int | None = None,
    ) -> list[Allocation]:
        """Each attempt of each member, oldest first and without placeholders. `after` is a placement."""
        query = queries.AllocationQuery(
            submission=submission, node=node, state=tuple(states), after=after, placeholder=False
        )
        return await self._list(query, limit)

    async def nodes(self) -> list[Node]:
        return await self._list(queries.NodeQuery())

    async def queues(self) -> list[Queue]:
        return (await self._read(queries.QueueQuery())).items

    async def reservations(
        self,
        *,
        reservation: str | None = None,
        queue: str | None = None,
        user: str | None = None,
        states: Collection[ReservationState] = (),
    ) -> list[Reservation]:
        """By id, with refused and ended ones."""
        query = queries.ReservationQuery(reservation=reservation, queue=queue, user=user, state=tuple(states))
        return await self._list(query)

    async def logs(self, placement: int, offset: int = 0) -> LogChunk:
        """The next piece of one allocation's output; empty if there is none yet. It needs a gateway."""
        return await self._transport.logs(placement, offset, self._seen)

    def _note(self, answer: AnswerRecord) -> AnswerRecord:
        self._seen = max(self._seen, answer.seq)
        return answer

    async def _resuming(
        self, stream: AsyncGenerator[AppStateRecord | int], after: int, apps: Collection[str]
    ) -> AsyncGenerator[AppStateRecord]:
        pause = FIRST_PAUSE
        while True:
            try:
                async with aclosing(stream):
                    async for item in stream:
                        after, pause = item if isinstance(item, int) else item.seq, FIRST_PAUSE
                        if isinstance(item, AppStateRecord):
                            self._seen = max(self._seen, item.seq)
                            yield item
            except Unavailable as error:
                if pause == FIRST_PAUSE:
                    logger.warning("%s; trying again", error)
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
            stream = self._transport.changes(after, apps)

    async def _find(self, app: str | int) -> tuple[App, int]:
        query = queries.AppQuery(app=app) if isinstance(app, str) else queries.AppQuery(submission=app)
        page = await self._read(replace(query, descending=True, limit=1))
        if not page.items:
            which = f"named {shorten(app)!r}" if isinstance(app, str) else f"of submission {app}"
            raise RequestRefused(RefusalCode.NOT_FOUND, f"there is no application {which}")
        return page.items[0], page.position.seq

    async def _list(self, first: queries.PagedQuery[T], limit: int | None = None) -> list[T]:
        items: list[T] = []
        query: queries.Query[T] | None = replace(first, limit=min(limit or PAGE_ITEMS, PAGE_ITEMS))
        while query and (limit is None or len(items) < limit):
            page = await self._read(query)
            items += page.items
            query = queries.following(query, page)
        return items[:limit]

    async def _read(self, query: queries.Query[T]) -> Page[T]:
        page = await self._transport.read(queries.checked(replace(query, min_seq=max(query.min_seq, self._seen))))
        self._seen = max(self._seen, page.position.seq)
        return page


def client_on(transport: Transport) -> AsyncClient:
    """For the commands, which choose a transport by their own flags."""
    client = AsyncClient.__new__(AsyncClient)
    client._start(transport)
    return client


def checked(input: AnyInput) -> AnyInput:
    """Constructors check nothing, so an input is read here as the engine would read it."""
    try:
        parsed = parse_json(encode_json(input))
    except (TypeError, UnicodeError, msgspec.EncodeError) as error:
        raise RequestRefused(RefusalCode.INVALID, f"the input cannot be written as JSON: {error}") from None
    if isinstance(parsed, BadInput):
        raise RequestRefused(parsed.refusal.code, parsed.refusal.message)
    return cast(AnyInput, parsed)


def _prepared(input: Input) -> Input:
    """The id is chosen here, so that it is known even if no reply ever comes."""
    return checked(replace(input, id=input.id or uuid.uuid4().hex))
