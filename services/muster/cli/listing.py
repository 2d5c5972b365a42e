"""What the commands that list things share: reading pages through a gateway, or from the views."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import click
from msgspec.structs import replace

from muster.cli.connection import Connection
from muster.cli.options import option
from muster.cli.text import moment
from muster.client.queries import (
    PAGE_ITEMS,
    PagedQuery,
    Read,
    following,
)
from muster.client.records import Page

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


@contextmanager
def page_reader(connection: Connection, at: int | None = None) -> Iterator[Read]:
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


def gather(read: Read, query: PagedQuery[T], most: int | None) -> Page[T]:
    """Up to `most` items as one page, however many that takes."""
    items: list[T] = []
    while True:
        wanted = PAGE_ITEMS if most is None else min(most - len(items), PAGE_ITEMS)
        page = read(replace(query, limit=wanted))
        items += page.items
        if len(items) == most or not (after := following(query, page)):
            return replace(page, items=items)
        query = after


def title_of(subject: str, page: Page[Any], at: int | None) -> str:
    """The views are only as new as the projector has made them, so each table says how new that is."""
    position = page.position
    if not position.seq:
        return f"{subject} of pool {position.pool}, before its first event"
    if at is not None and at < position.time:
        return f"{subject} of pool {position.pool}, as of {moment(at)}"
    return f"{subject} of pool {position.pool}, as of event {position.seq:,} at {moment(position.time)}"
