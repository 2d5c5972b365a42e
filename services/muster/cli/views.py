"""muster queues, apps and nodes: the views, as tables for people and as JSON for scripts."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import click
from msgspec.structs import replace

from muster.cli.connection import Connection, connection_options
from muster.cli.options import json_option, note, option, print_json, print_table, views_option
from muster.cli.text import moment
from muster.cli.times import at_option
from muster.client.outcome import apps_outcome, nodes_outcome, queue_outcome, queues_outcome
from muster.client.queries import (
    PAGE_ITEMS,
    AppQuery,
    NodeQuery,
    PagedQuery,
    QueueHistoryQuery,
    QueueQuery,
    Read,
    checked,
    every_item,
    following,
)
from muster.client.records import App, Node, Page, Queue, QueueUse
from muster.model.base import MusterError
from muster.model.quantities import DEVICE, GPU, MEMORY, VCORE, format_quantity
from muster.model.queues import qualified
from muster.model.states import AppState
from muster.model.wording import counted, usual_order

T = TypeVar("T")

TABLE_ROWS = 50
MOST_TABLE_ROWS = 10_000

limit_option = option(
    "--limit",
    type=click.IntRange(1, MOST_TABLE_ROWS),
    default=TABLE_ROWS,
    show_default=True,
    metavar="ROWS",
    help="How many of the latest rows the table shows. JSON holds all.",
)


@click.command()
@option("--history", metavar="QUEUE", help="Show this queue's use over time.")
@limit_option
@at_option
@connection_options
@views_option
@json_option
def queues(history: str | None, limit: int, at: int | None, connection: Connection, as_json: bool) -> None:
    """Show the queue tree, with what each queue uses against its guarantee and its max."""
    with _reading(connection, at) as read:
        if history is not None:
            _show_history(read, qualified(history), limit, at, as_json)
        elif as_json:
            print_json({"queues": queues_outcome(read)})
        else:
            tree = read(QueueQuery())
            lines = [line for queue in tree.items for line in _use_lines(_branch(queue), queue)]
            print_table(["Queue", *_USE_COLUMNS], lines, title=_title("Queues", tree, at), numeric=_USE_COLUMNS[1:])


@click.command()
@option("--queue", metavar="QUEUE", help="Only those in this queue or below it.")
@option("--user", metavar="NAME", help="Only this user's.")
@option(
    "--state",
    "states",
    type=click.Choice([state.value for state in AppState], case_sensitive=False),
    multiple=True,
    metavar="STATE",
    help=f"Only those in this state; may be repeated. One of {', '.join(AppState)}.",
)
@limit_option
@at_option
@connection_options
@views_option
@json_option
def apps(
    queue: str | None,
    user: str | None,
    states: tuple[str, ...],
    limit: int,
    at: int | None,
    connection: Connection,
    as_json: bool,
) -> None:
    """Show the applications, ended ones too, and why they wait. Of those with one name, the latest is shown."""
    which = checked(
        AppQuery(queue=queue and qualified(queue), user=user, state=tuple(map(AppState, states)), latest=True)
    )
    with _reading(connection, at) as read:
        if as_json:
            print_json({"apps": apps_outcome(read, which)})
            return
        latest = _gather(read, replace(which, descending=True), limit)
        numbers = ["Placed", "Pending", "Placeholders", "Preempted"]
        print_table(
            ["App", "Queue", "User", "State", *numbers, "Result", "Why"],
            [_app_line(app) for app in reversed(latest.items)],
            title=_title("Applications", latest, at),
            numeric=numbers,
        )
        if latest.next is not None:
            total = read(replace(which, limit=1, count=True)).total
            note(f"These are the latest {limit:,} of {total:,}. --limit shows more, and --json all.")


@click.command()
@at_option
@connection_options
@views_option
@json_option
def nodes(at: int | None, connection: Connection, as_json: bool) -> None:
    """Show the nodes, with what is in use of their capacity."""
    with _reading(connection, at) as read:
        if as_json:
            print_json({"nodes": nodes_outcome(read)})
            return
        numbers = ["Allocations", "Cores", "Memory", "GPUs", "Idle GPUs"]
        every = _gather(read, NodeQuery(), None)
        lines = [_node_line(node) for node in every.items]
        print_table(["Node", "Status", *numbers, "Other"], lines, title=_title("Nodes", every, at), numeric=numbers)


@contextmanager
def _reading(connection: Connection, at: int | None) -> Iterator[Read]:
    """Straight from the database, every page is of one moment."""
    if transport := connection.to_gateway():
        with asyncio.Runner() as runner:
            try:
                yield lambda query: runner.run(transport.read(replace(query, at=at)))
            finally:
                runner.run(transport.close())
        return
    # Imported here, so that going through a gateway loads no SQL library.
    from muster.cli.reading import reading_views
    from muster.client.lookup import look_up

    with reading_views(connection) as source:
        yield lambda query: look_up(source.views, replace(query, at=at))


def _gather(read: Read, query: PagedQuery[T], most: int | None) -> Page[T]:
    """Up to `most` items as one page, however many that takes."""
    items: list[T] = []
    while True:
        wanted = PAGE_ITEMS if most is None else min(most - len(items), PAGE_ITEMS)
        page = read(replace(query, limit=wanted))
        items += page.items
        if len(items) == most or not (after := following(query, page)):
            return replace(page, items=items)
        query = after


def _title(subject: str, page: Page[Any], at: int | None) -> str:
    """The views are only as new as the projector has made them, so each table says how new that is."""
    position = page.position
    if not position.seq:
        return f"{subject} of pool {position.pool}, before its first event"
    if at is not None and at < position.time:
        return f"{subject} of pool {position.pool}, as of {moment(at)}"
    return f"{subject} of pool {position.pool}, as of event {position.seq:,} at {moment(position.time)}"


# Queues

_USE_COLUMNS = ["Resource", "Allocated", "Guaranteed", "Max", "Pending"]


def _show_history(read: Read, queue: str, limit: int, at: int | None, as_json: bool) -> None:
    whole = checked(QueueHistoryQuery(queue=queue, limit=PAGE_ITEMS))
    latest = _gather(read, replace(whole, descending=True), limit)
    if not latest.items:
        raise MusterError(f"there has never been a queue {queue}: see `muster queues`")
    if as_json:
        history = [
            {"time": past.time, **queue_outcome(past), "removed": past.removed} for past in every_item(read, whole)
        ]
        print_json({"queue": queue, "history": history})
        return
    lines = [
        line
        for past in reversed(latest.items)
        for line in _use_lines(moment(past.time) + (" (removed)" if past.removed else ""), past)
    ]
    print_table(["From", *_USE_COLUMNS], lines, title=_title(f"Queue {queue}", latest, at), numeric=_USE_COLUMNS[1:])
    if latest.next is not None:
        note(f"These are the latest {counted(limit, 'moment')}. --limit shows more, and --json all.")


def _branch(queue: Queue) -> str:
    return "  " * queue.queue.count(".") + queue.queue + (" (draining)" if queue.draining else "")


def _use_lines(label: str, queue: QueueUse) -> list[list[str | None]]:
    """A line for each resource. An empty cell means no guarantee or no max."""
    lines: list[list[str | None]] = [
        [
            None,
            resource,
            format_quantity(resource, queue.allocated.get(resource, 0)),
            _if_set(queue.guaranteed, resource),
            _if_set(queue.max, resource),
            format_quantity(resource, queue.pending.get(resource, 0)),
        ]
        for resource in sorted({*queue.allocated, *queue.pending, *queue.guaranteed, *queue.max}, key=usual_order)
    ] or [[None, None, "0", None, None, "0"]]
    lines[0][0] = label
    return lines


def _if_set(amounts: Mapping[str, int], resource: str) -> str | None:
    return format_quantity(resource, amounts[resource]) if resource in amounts else None


# Applications


def _app_line(app: App) -> list[object]:
    counts = (f"{count:,}" for count in (app.allocated, app.pending, app.placeholders, app.preempted))
    return [app.app, app.queue, app.user, app.state, *counts, app.result, _why(app)]


def _why(app: App) -> str | None:
    if waiting := app.waiting:
        # A gang's placeholders come first, and they are what its members wait for.
        ask, sentence = next(iter(waiting.items()))
        others = len(waiting) - 1
        return f"{ask}: {sentence}" + (f" (And {counted(others, 'more ask')}.)" if others else "")
    if failure := app.failure:
        ending = f"exit code {failure.exit_code}" if failure.exit_code else None
        details = (failure.reason, ending, failure.cause if failure.cause != "exited" else None)
        return f"{failure.ask}[{failure.index}]: {', '.join(filter(None, details))}"
    return app.rejection or (app.reason if app.state is AppState.FAILED else None)


# Nodes


def _node_line(node: Node) -> list[object]:
    troubles = [
        word for word, applies in (("cordoned", node.cordoned), ("unresponsive", not node.responsive)) if applies
    ]
    gpus = node.capacity.get(GPU, 0) // DEVICE
    others = sorted({*node.capacity, *node.allocated} - {VCORE, MEMORY, GPU})
    return [
        node.node,
        ", ".join(troubles) or "open",
        f"{node.allocations:,}",
        *(_used_of(node, resource) for resource in (VCORE, MEMORY, GPU)),
        gpus - sum(map(bool, node.devices[:gpus])) if gpus else None,
        ", ".join(f"{resource} {use}" for resource in others if (use := _used_of(node, resource))),
    ]


def _used_of(node: Node, resource: str) -> str | None:
    used, capacity = node.allocated.get(resource, 0), node.capacity.get(resource, 0)
    return f"{format_quantity(resource, used)} / {format_quantity(resource, capacity)}" if used or capacity else None
