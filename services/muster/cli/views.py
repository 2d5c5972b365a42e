"""muster queues, apps and nodes: the views, as tables for people and as JSON for scripts."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

import click

from muster.cli.options import bus_options, json_option, note, option, print_json, print_table, views_option
from muster.cli.text import counted
from muster.model.base import SECOND, MusterError
from muster.model.quantities import DEVICE, GPU, MEMORY, VCORE, format_quantity
from muster.model.states import AppState
from muster.views.location import default_views_url
from muster.views.outcome import apps_outcome, explanations, nodes_outcome, queue_outcome, queues_outcome
from muster.views.queries import PAGE_ROWS, AppFilter, Paging, Views, every_page, open_views
from muster.views.rows import AppRow, NodeRow, QueueRow, QueueUsageRow

TABLE_ROWS = 50

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_A_YEAR = 365 * 86_400 * SECOND

limit_option = option(
    "--limit",
    type=click.IntRange(1, PAGE_ROWS),
    default=TABLE_ROWS,
    show_default=True,
    metavar="ROWS",
    help="How many of the latest rows the table shows. JSON holds all.",
)


@click.command()
@option("--history", metavar="QUEUE", help="Show this queue's use over time.")
@limit_option
@bus_options
@views_option
@json_option
def queues(history: str | None, limit: int, bus: str, pool: str, prefix: str, views: str | None, as_json: bool) -> None:
    """Show the queue tree, with what each queue uses against its guarantee and its max."""
    with _reading(bus, pool, prefix, views) as source:
        if history is not None:
            _show_history(source, history.lower(), limit, as_json)
        elif as_json:
            print_json({"queues": queues_outcome(source)})
        else:
            lines = [line for queue in source.queues() for line in _use_lines(_branch(queue), queue)]
            print_table(["Queue", *_USE_COLUMNS], lines, title=_title("Queues", source), numeric=_USE_COLUMNS[1:])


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
@bus_options
@views_option
@json_option
def apps(
    queue: str | None,
    user: str | None,
    states: tuple[str, ...],
    limit: int,
    bus: str,
    pool: str,
    prefix: str,
    views: str | None,
    as_json: bool,
) -> None:
    """Show the applications, ended ones too, and why they wait. Of those with one name, the latest is shown."""
    which = AppFilter(queue=queue and queue.lower(), user=user, states=[AppState(state) for state in states])
    with _reading(bus, pool, prefix, views) as source:
        if as_json:
            print_json({"apps": apps_outcome(source, which)})
            return
        page = source.apps(which, Paging(limit, descending=True))
        waiting = explanations(source, page.rows)
        numbers = ["Placed", "Pending", "Placeholders", "Preempted"]
        print_table(
            ["App", "Queue", "User", "State", *numbers, "Result", "Why"],
            [_app_line(app, waiting[app.submission]) for app in reversed(page.rows)],
            title=_title("Applications", source),
            numeric=numbers,
        )
        if page.next:
            note(f"These are the latest {limit:,} of {source.count_apps(which):,}. --limit shows more, and --json all.")


@click.command()
@bus_options
@views_option
@json_option
def nodes(bus: str, pool: str, prefix: str, views: str | None, as_json: bool) -> None:
    """Show the nodes, with what is in use of their capacity."""
    with _reading(bus, pool, prefix, views) as source:
        if as_json:
            print_json({"nodes": nodes_outcome(source)})
            return
        numbers = ["Allocations", "Cores", "Memory", "GPUs", "Idle GPUs"]
        lines = [_node_line(node) for page in every_page(source.nodes) for node in page]
        print_table(["Node", "Status", *numbers, "Other"], lines, title=_title("Nodes", source), numeric=numbers)


@contextmanager
def _reading(bus: str, pool: str, prefix: str, views: str | None) -> Iterator[Views]:
    with open_views(views or default_views_url(bus, pool, prefix), pool) as source:
        yield source


def _title(subject: str, source: Views) -> str:
    """The views are only as new as the projector has made them, so each table says how new that is."""
    position = source.position
    if not position.seq:
        return f"{subject} of pool {position.pool}, before its first event"
    return f"{subject} of pool {position.pool}, as of event {position.seq:,} at {_moment(position.time)}"


def _moment(time: int) -> str:
    if time < 20 * _A_YEAR:  # A simulation's clock starts at 0.
        return f"{time / SECOND:,.3f}".rstrip("0").rstrip(".") + " s"
    if time > 5000 * _A_YEAR:
        return f"{time // SECOND:,} s"
    return f"{_EPOCH + timedelta(microseconds=time):%Y-%m-%d %H:%M:%S.%f}"[:-3] + " UTC"


# Queues

_USE_COLUMNS = ["Resource", "Allocated", "Guaranteed", "Max", "Pending"]


def _show_history(source: Views, queue: str, limit: int, as_json: bool) -> None:
    page = source.queue_usage(queue, Paging(limit, descending=True))
    if not page.rows:
        raise MusterError(f"there has never been a queue {queue}: give its full name, such as root.default")
    if as_json:
        moments = (row for rows in every_page(partial(source.queue_usage, queue)) for row in rows)
        history = [{"time": row.time, **queue_outcome(row), "removed": row.removed} for row in moments]
        print_json({"queue": queue, "history": history})
        return
    lines = [
        line
        for row in reversed(page.rows)
        for line in _use_lines(_moment(row.time) + (" (removed)" if row.removed else ""), row)
    ]
    print_table(["From", *_USE_COLUMNS], lines, title=_title(f"Queue {queue}", source), numeric=_USE_COLUMNS[1:])
    if page.next:
        note(f"These are the latest {counted(limit, 'moment')}. --limit shows more, and --json all.")


def _branch(queue: QueueRow) -> str:
    return "  " * queue.queue.count(".") + queue.queue + (" (draining)" if queue.draining else "")


def _use_lines(label: str, queue: QueueRow | QueueUsageRow) -> list[list[str | None]]:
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
        for resource in _usual_first({*queue.allocated, *queue.pending, *queue.guaranteed, *queue.max})
    ] or [[None, None, "0", None, None, "0"]]
    lines[0][0] = label
    return lines


def _if_set(amounts: Mapping[str, int], resource: str) -> str | None:
    return format_quantity(resource, amounts[resource]) if resource in amounts else None


def _usual_first(resources: Iterable[str]) -> list[str]:
    return sorted(resources, key=lambda resource: (resource != VCORE, resource != MEMORY, resource != GPU, resource))


# Applications


def _app_line(app: AppRow, waiting: dict[str, str]) -> list[object]:
    counts = (f"{count:,}" for count in (app.allocated, app.pending, app.placeholders, app.preempted))
    return [app.app, app.queue, app.owner, app.state, *counts, app.result, _why(app, waiting)]


def _why(app: AppRow, waiting: dict[str, str]) -> str | None:
    if waiting:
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


def _node_line(node: NodeRow) -> list[object]:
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


def _used_of(node: NodeRow, resource: str) -> str | None:
    used, capacity = node.allocated.get(resource, 0), node.capacity.get(resource, 0)
    return f"{format_quantity(resource, used)} / {format_quantity(resource, capacity)}" if used or capacity else None
