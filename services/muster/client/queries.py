"""The questions that the views answer. Each is a route of the gateway, and its fields are the route's parameters."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from muster.client.errors import RequestRefused
from muster.client.records import Allocation, App, Ask, Node, Page, PastQueue, PastState, Queue, Reservation
from muster.model.base import Record, doc, shorten
from muster.model.inputs import Id, Name, Text
from muster.model.refusals import RefusalCode
from muster.model.reservations import ReservationState
from muster.model.states import AllocationState, AppState

T = TypeVar("T")
Q = TypeVar("Q", bound="Query[Any]")

PAGE_ITEMS = 1_000

Limit = Annotated[int, Meta(ge=1, le=PAGE_ITEMS), doc("The most items in the page.")]
AfterId = Annotated[Id | None, doc("The `next` of the page before.")]
MinSeq = Annotated[Id, doc("Wait until the views reflect this event, such as the seq of an answer.")]
At = Annotated[Id | None, doc("As it was once everything at this time had happened, in microseconds.")]
Search = Annotated[Name | None, doc("Only those whose name has this text in it, in any case of ASCII letters.")]


class Query(Record, Generic[T], frozen=True, kw_only=True):
    path: ClassVar[str]
    item: ClassVar[Any]

    min_seq: MinSeq = 0
    at: At = None


class PagedQuery(Query[T], frozen=True, kw_only=True):
    limit: Limit = 100
    descending: Annotated[bool, doc("Begin at the end of the list.")] = False


class AppQuery(PagedQuery[App], frozen=True, kw_only=True):
    """Applications, ended ones too, in the order of their submission."""

    path, item = "/v1/apps", App
    after: AfterId = None
    app: Annotated[Name | None, doc("Only those of this name.")] = None
    search: Search = None
    submission: Annotated[Id | None, doc("Only this one.")] = None
    queue: Annotated[Text | None, doc("Only those in this queue or below it.")] = None
    user: Annotated[Name | None, doc("Only this user's.")] = None
    state: Annotated[tuple[AppState, ...], doc("Only those in one of these states.")] = ()
    latest: Annotated[bool, doc("Leave out those whose name has been used again.")] = False
    count: Annotated[bool, doc("Also give the total.")] = False


class StateHistoryQuery(PagedQuery[PastState], frozen=True, kw_only=True):
    """The states that one application has been in, oldest first."""

    path, item = "/v1/state-history", PastState
    submission: Annotated[Id, doc("The application's submission.")]
    after: AfterId = None


class AskQuery(PagedQuery[Ask], frozen=True, kw_only=True):
    """One application's asks, oldest first."""

    path, item = "/v1/asks", Ask
    submission: Annotated[Id, doc("The application's submission.")]
    after: AfterId = None


class AllocationQuery(PagedQuery[Allocation], frozen=True, kw_only=True):
    """Allocations, released ones too, in the order of their placement."""

    path, item = "/v1/allocations", Allocation
    after: AfterId = None
    placement: Annotated[Id | None, doc("Only this one.")] = None
    submission: Annotated[Id | None, doc("Only this application's.")] = None
    node: Annotated[Name | None, doc("Only those on this node.")] = None
    placeholder: Annotated[bool | None, doc("Only placeholders, or only real members.")] = None
    state: Annotated[tuple[AllocationState, ...], doc("Only those in one of these states.")] = ()


class NodeQuery(PagedQuery[Node], frozen=True, kw_only=True):
    """The nodes in the pool, by name."""

    path, item = "/v1/nodes", Node
    after: Annotated[Name | None, doc("The `next` of the page before.")] = None
    node: Annotated[Name | None, doc("Only this one.")] = None
    search: Search = None
    # None is not sent, and a gateway of an earlier release would refuse the parameter.
    count: Annotated[bool | None, doc("Also give the total.")] = None


class QueueQuery(Query[Queue], frozen=True, kw_only=True):
    """The whole queue tree in one page, each queue after its parent."""

    path, item = "/v1/queues", Queue


class QueueHistoryQuery(PagedQuery[PastQueue], frozen=True, kw_only=True):
    """One queue's use over time."""

    path, item = "/v1/queue-history", PastQueue
    queue: Annotated[Text, doc("The queue's name.")]
    after: AfterId = None


class ReservationQuery(PagedQuery[Reservation], frozen=True, kw_only=True):
    """Reservations by id, refused and ended ones too. Of those with one id, only the latest is kept."""

    path, item = "/v1/reservations", Reservation
    after: Annotated[Name | None, doc("The `next` of the page before.")] = None
    reservation: Annotated[Name | None, doc("Only this one.")] = None
    queue: Annotated[Text | None, doc("Only those in this queue or below it.")] = None
    user: Annotated[Name | None, doc("Only this user's.")] = None
    state: Annotated[tuple[ReservationState, ...], doc("Only those in one of these states.")] = ()


QUERIES: tuple[type[Query[Any]], ...] = (
    AppQuery,
    StateHistoryQuery,
    AskQuery,
    AllocationQuery,
    NodeQuery,
    QueueQuery,
    QueueHistoryQuery,
    ReservationQuery,
)

Read = Callable[[Query[Any]], Page[Any]]


def checked(query: Q) -> Q:
    """Constructors check nothing, and on the bus there is no gateway to do it."""
    try:
        valid: Q = msgspec.json.decode(msgspec.json.encode(query), type=type(query))
    except (msgspec.MsgspecError, TypeError, UnicodeError) as error:
        fault = re.sub(r"matching regex '.*'", "without control characters", str(error)).replace("`", "")
        raise RequestRefused(RefusalCode.INVALID, f"this cannot be looked up: {shorten(fault, 200)}") from None
    return valid


def following(query: Q, page: Page[Any]) -> Q | None:
    """The query for the next page. Behind one address, another gateway's views must not be older than these."""
    changes: dict[str, Any] = {"after": page.next, "min_seq": page.position.seq}
    return None if page.next is None else replace(query, **changes)


def every_item(read: Read, first: Query[T]) -> Iterator[T]:
    query: Query[T] | None = first
    while query:
        page = read(query)
        yield from page.items
        query = following(query, page)
