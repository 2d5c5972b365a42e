"""Typed reads of the views. Lists come in pages, found by key, so a late page costs no more than the first."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

from sqlalchemy import Column, ColumnElement, Connection, Select, exists, func, or_, select

from muster.model.details import WaitReason
from muster.model.reservations import ReservationState
from muster.model.states import AllocationState, AppState
from muster.views import rows
from muster.views.database import Database, ViewsError, read_position
from muster.views.tables import (
    ALLOCATIONS,
    APP_STATES,
    APPS,
    ASKS,
    LINE_REASONS,
    LINE_STAYS,
    LINES,
    NODES,
    QUEUE_USAGE,
    QUEUES,
    RESERVATIONS,
    View,
)

R = TypeVar("R", bound=rows.Row)
Condition = ColumnElement[bool]

PAGE_ROWS = 10_000
"""The most rows in one page."""


class NoViews(ViewsError):
    """No projector has written to this database yet."""


@dataclass(frozen=True)
class Paging:
    limit: int = PAGE_ROWS
    after: int | str | None = None
    """The key of the last row of the page before."""
    descending: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.limit <= PAGE_ROWS:
            raise ViewsError(f"a page holds from 1 to {PAGE_ROWS:,} rows, not {self.limit:,}")


FIRST_PAGE = Paging()


@dataclass(frozen=True)
class Page(Generic[R]):
    rows: list[R]
    next: Paging | None


@dataclass(frozen=True)
class AppFilter:
    app: str | None = None
    submission: int | None = None
    queue: str | None = None
    """That queue and those below it."""
    user: str | None = None
    states: Collection[AppState] = ()
    latest: bool = True
    """Leave out a submission whose name has been used again."""


@dataclass(frozen=True)
class AllocationFilter:
    placement: int | None = None
    submission: int | None = None
    node: str | None = None
    placeholder: bool | None = None
    states: Collection[AllocationState] = ()


@dataclass(frozen=True)
class ReservationFilter:
    reservation: str | None = None
    queue: str | None = None
    """That queue and those below it."""
    user: str | None = None
    states: Collection[ReservationState] = ()


class Waiting(NamedTuple):
    """Why an ask waits now."""

    submission: int
    ask: str
    placeholder: bool
    reason: WaitReason


class Wait(NamedTuple):
    """A stretch of time for which an ask waited for one reason."""

    since: int
    until: int | None
    reason: WaitReason


@contextmanager
def open_views(url: str, pool: str) -> Iterator["Views"]:
    """For a single use. A service keeps its `Database`, and calls `read_views` each time."""
    with closing(Database(url)) as database, read_views(database, pool) as views:
        yield views


@contextmanager
def read_views(database: Database, pool: str) -> Iterator["Views"]:
    absent = NoViews(f"there are no views in {database.name} yet: run `muster projector --drain` or `muster up`")
    if database.is_missing():
        raise absent
    with database.transaction() as connection:
        position = read_position(connection)
        if position is None:
            raise absent
        if position.pool != pool:
            raise ViewsError(f"the views in {database.name} are of pool {position.pool}, not {pool}")
        if position.schema_version != rows.SCHEMA_VERSION:
            raise ViewsError(
                f"the views in {database.name} were written by another release of Muster: "
                "read them with that one, or run `muster projector --rebuild`"
            )
        yield Views(connection, position)


class Views:
    """The views at one position, whatever the projector commits meanwhile."""

    def __init__(self, connection: Connection, position: rows.PositionRow) -> None:
        self._connection = connection
        self.position = position

    def queues(self) -> list[rows.QueueRow]:
        """Those that exist, each after its parent. A pool's limit on queues bounds the list."""
        found = self._all(QUEUES, select(QUEUES.table).where(QUEUES.c.removed_at.is_(None)))
        return sorted(found, key=lambda row: row.queue.split("."))

    def lineage(self, queue: str) -> list[rows.QueueRow]:
        """Of a queue and its ancestors, those that exist now."""
        names = list(accumulate(queue.split("."), lambda parent, name: f"{parent}.{name}"))
        return self._all(QUEUES, select(QUEUES.table).where(QUEUES.c.queue.in_(names), QUEUES.c.removed_at.is_(None)))

    def queues_at(self, time: int) -> list[rows.QueueUsageRow]:
        """The queues as they were once everything at `time` had happened."""
        past = QUEUE_USAGE.table.alias()
        latest = select(func.max(past.c.time)).where(past.c.queue == QUEUES.c.queue, past.c.time <= time)
        is_latest = (QUEUE_USAGE.c.queue == QUEUES.c.queue) & (QUEUE_USAGE.c.time == latest.scalar_subquery())
        query = select(QUEUE_USAGE.table).join_from(QUEUES.table, QUEUE_USAGE.table, is_latest)
        return sorted(self._all(QUEUE_USAGE, query.where(~QUEUE_USAGE.c.removed)), key=lambda row: row.queue.split("."))

    def queue_usage(self, queue: str, paging: Paging = FIRST_PAGE) -> Page[rows.QueueUsageRow]:
        """Its key is the time."""
        return self._page(QUEUE_USAGE, [QUEUE_USAGE.c.queue == queue], paging)

    def nodes(self, paging: Paging = FIRST_PAGE) -> Page[rows.NodeRow]:
        """Those in the pool now, by name."""
        return self._page(NODES, [NODES.c.removed_at.is_(None)], paging)

    def apps(self, which: AppFilter, paging: Paging = FIRST_PAGE) -> Page[rows.AppRow]:
        """In the order of submission."""
        return self._page(APPS, _app_conditions(which), paging)

    def count_apps(self, which: AppFilter) -> int:
        query = select(func.count()).select_from(APPS.table).where(*_app_conditions(which))
        return self._connection.execute(query).scalar_one()

    def app_states(self, submission: int, paging: Paging = FIRST_PAGE) -> Page[rows.AppStateRow]:
        return self._page(APP_STATES, [APP_STATES.c.submission == submission], paging)

    def asks(self, submission: int, paging: Paging = FIRST_PAGE) -> Page[rows.AskRow]:
        return self._page(ASKS, [ASKS.c.submission == submission], paging)

    def allocations(self, which: AllocationFilter, paging: Paging = FIRST_PAGE) -> Page[rows.AllocationRow]:
        conditions = _given(
            ALLOCATIONS,
            placement=which.placement,
            submission=which.submission,
            node=which.node,
            placeholder=which.placeholder,
        )
        if which.states:
            conditions.append(ALLOCATIONS.c.state.in_(which.states))
        return self._page(ALLOCATIONS, conditions, paging)

    def reservations(self, which: ReservationFilter, paging: Paging = FIRST_PAGE) -> Page[rows.ReservationRow]:
        """By id."""
        conditions = _given(RESERVATIONS, reservation=which.reservation, owner=which.user)
        if which.queue is not None:
            conditions.append(_in_subtree(RESERVATIONS.c.queue, which.queue))
        if which.states:
            conditions.append(RESERVATIONS.c.state.in_(which.states))
        return self._page(RESERVATIONS, conditions, paging)

    def waiting(self, submissions: Collection[int]) -> list[Waiting]:
        """The present reasons of up to a page of applications."""
        query = (
            select(ASKS.c.submission, ASKS.c.ask, ASKS.c.placeholder, LINES.table)
            .join_from(ASKS.table, LINES.table, ASKS.c.line == LINES.c.line)
            .where(ASKS.c.submission.in_(submissions))
            .order_by(ASKS.c.ask_id)
        )
        return [
            Waiting(row["submission"], row["ask"], row["placeholder"], LINES.read(row).reason)
            for row in self._connection.execute(query).mappings()
        ]

    def waits(self, ask_id: int) -> list[Wait]:
        """Every reason that an ask has waited for, oldest first."""
        stays = select(LINE_STAYS.table).where(LINE_STAYS.c.ask_id == ask_id).order_by(LINE_STAYS.c.joined_seq)
        return [wait for stay in self._all(LINE_STAYS, stays) for wait in self._waits_during(stay)]

    def _waits_during(self, stay: rows.LineStayRow) -> Iterator[Wait]:
        seq = LINE_REASONS.c.seq
        query = select(LINE_REASONS.table).where(LINE_REASONS.c.line == stay.line, seq >= stay.joined_seq)
        if stay.left_seq is not None:
            query = query.where(seq < stay.left_seq)
        reasons = self._all(LINE_REASONS, query.order_by(seq))
        ends = [*(row.time for row in reasons[1:]), stay.left_at]
        return (Wait(row.time, end, row.reason) for row, end in zip(reasons, ends, strict=True))

    def _page(self, view: View[R], conditions: list[Condition], paging: Paging) -> Page[R]:
        key = view.key[-1]
        query = select(view.table).where(*conditions).order_by(key.desc() if paging.descending else key)
        if paging.after is not None:
            query = query.where(key < paging.after if paging.descending else key > paging.after)
        found = self._all(view, query.limit(paging.limit + 1))
        if len(found) <= paging.limit:
            return Page(found, None)
        found.pop()
        return Page(found, Paging(paging.limit, getattr(found[-1], key.name), paging.descending))

    def _all(self, view: View[R], query: Select[Any]) -> list[R]:
        return [view.read(row) for row in self._connection.execute(query).mappings()]


def _app_conditions(which: AppFilter) -> list[Condition]:
    conditions = _given(APPS, app=which.app, submission=which.submission, owner=which.user)
    if which.queue is not None:
        conditions.append(_in_subtree(APPS.c.queue, which.queue))
    if which.states:
        conditions.append(APPS.c.state.in_(which.states))
    if which.latest:
        later = APPS.table.alias()
        conditions.append(~exists().where(later.c.app == APPS.c.app, later.c.submission > APPS.c.submission))
    return conditions


def _in_subtree(column: Column[str], queue: str) -> Condition:
    return or_(column == queue, column.startswith(f"{queue}.", autoescape=True))


def _given(view: View[Any], **values: object) -> list[Condition]:
    return [view.c[name] == value for name, value in values.items() if value is not None]
