"""muster watch: the app-states topic, line by line."""

from collections.abc import Collection
from contextlib import aclosing

import click
import msgspec

from muster.bus.codec import decode_app_state
from muster.bus.connect import open_bus
from muster.bus.interface import Bus
from muster.bus.reading import read_topic
from muster.bus.records import AppStateRecord
from muster.cli.options import bus_options, json_option, note, option, print_json, run_until_stopped
from muster.cli.text import moment, printable
from muster.model.topics import Topic


@click.command()
@option("--from-start", is_flag=True, help="Begin with the oldest change that the bus still holds.")
@option("--app", "apps", multiple=True, metavar="NAME", help="Only this application; may be repeated.")
@bus_options
@json_option
def watch(from_start: bool, apps: tuple[str, ...], bus: str, pool: str, prefix: str, as_json: bool) -> None:
    """Print each change of an application's state as it happens, until interrupted."""

    async def follow() -> None:
        async with open_bus(bus, pool, prefix) as opened:
            await _follow(opened, from_start, {app.encode(errors="surrogateescape") for app in apps}, as_json)

    run_until_stopped(follow())


async def _follow(bus: Bus, from_start: bool, keys: Collection[bytes], as_json: bool) -> None:
    first, end = await bus.bounds(Topic.APP_STATES)
    note(f"Watching the applications of pool {bus.pool}.")
    async with aclosing(read_topic(bus, Topic.APP_STATES, first if from_start else end, None)) as batches:
        async for records in batches:
            for change in (decode_app_state(record.value) for record in records if not keys or record.key in keys):
                if as_json:
                    print_json(msgspec.to_builtins(change))
                else:
                    click.echo(printable(_describe(change)))


def _describe(change: AppStateRecord) -> str:
    ending = f", {change.result}" if change.result else ""
    return f"{moment(change.time)}  {change.state:<9}  {change.app}  {change.queue or '-'}  {change.reason}{ending}"
