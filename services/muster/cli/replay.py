"""muster replay: the pool's state, from its log alone."""

import asyncio
import re
from collections.abc import Callable
from contextlib import aclosing
from datetime import datetime, timedelta
from decimal import Decimal

import click

from muster.audit.outcome import Outcome
from muster.bus.connect import open_bus
from muster.bus.interface import Bus
from muster.bus.log import read_log
from muster.cli.options import bus_options, json_option, option, print_json, progress, warn
from muster.cli.outcome import Setbacks, print_outcome
from muster.cli.text import EPOCH, moment
from muster.core.fold import apply
from muster.core.state import State
from muster.model.base import SECOND, shorten
from muster.model.events import Entry
from muster.model.topics import Topic


def _read_time(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    """Seconds on the log's clock, or ISO 8601, as microseconds."""
    if text is None:
        return None
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]*)?([eE][+-]?0?[0-9])?", text):
        return round(Decimal(text) * SECOND)
    try:
        when = datetime.fromisoformat(text.replace(" UTC", "Z"))  # Other commands print times with UTC.
        return (when.astimezone() - EPOCH) // timedelta(microseconds=1)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{shorten(text)!r} is neither seconds nor a time like 2026-03-01T09:30Z.") from None


@click.command()
@option(
    "--until",
    callback=_read_time,
    metavar="TIME",
    help="Stop after all that happened at this time: seconds on the log's clock, or ISO 8601 (local without a zone).",
)
@bus_options
@json_option
def replay(until: int | None, bus: str, pool: str, prefix: str, as_json: bool) -> None:
    """Fold a pool's log, and show its queues and applications as they are, or as they were."""
    state, outcome, setbacks = State(), Outcome(), Setbacks()

    def fold(entries: list[Entry]) -> None:
        for entry in entries:
            apply(state, entry)
            outcome.observe(entry)
        setbacks.observe(entries)

    async def read() -> None:
        async with open_bus(bus, pool, prefix) as opened:
            await _read_until(opened, until, fold)

    asyncio.run(read())
    if not state.seq:
        warn(f"pool {pool} on this bus has no event" + (" yet" if until is None else f" up to {moment(until)}"))
    if as_json:
        print_json(outcome.render(state, until))
    elif state.seq:
        click.echo(f"Pool {pool} as of event {state.seq:,}, at {moment(state.time)}.\n")
        print_outcome(outcome.render(state, until), setbacks)


async def _read_until(bus: Bus, until: int | None, fold: Callable[[list[Entry]], None]) -> None:
    _, end = await bus.bounds(Topic.EVENTS)
    with progress("Replaying", end) as advance:
        async with aclosing(read_log(bus, follow=False)) as batches:
            async for transactions in batches:
                entries = [entry for transaction in transactions for entry in transaction.entries]
                fold([entry for entry in entries if until is None or entry.time <= until])
                if until is not None and entries[-1].time > until:
                    return
                advance(transactions[-1].position.offset)
