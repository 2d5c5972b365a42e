"""muster up: every service of a pool in one process."""

import asyncio
import logging
import shlex
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import click
from click.core import ParameterSource

from muster.bus.connect import open_bus
from muster.bus.interface import Bus
from muster.cli.demo import show_demo
from muster.cli.files import queues_option, valid_queues
from muster.cli.options import bus_options, default_bus, note, option, run_until_stopped, set_up_logging, views_option
from muster.client.requests import Receipt, await_answer, send
from muster.engine.service import run_engine
from muster.model.base import MusterError
from muster.model.inputs import ConfigSet
from muster.projector.service import run_projector
from muster.simulator.demo import demo_inputs
from muster.simulator.player import Player
from muster.simulator.publisher import paced
from muster.views.location import default_views_url


class Site(NamedTuple):
    """Where a pool is kept, as the flags say it."""

    bus: str
    pool: str
    prefix: str
    views: str | None

    @property
    def views_url(self) -> str:
        return self.views or default_views_url(self.bus, self.pool, self.prefix)

    def command(self, *words: str, reads_views: bool = False) -> str:
        """What to type in another terminal."""
        flags = {
            "--bus": (self.bus, default_bus()),
            "--pool": (self.pool, "default"),
            "--prefix": (self.prefix, "muster"),
        }
        given = [word for flag, (value, usual) in flags.items() if value != usual for word in (flag, value)]
        # The URL is not repeated, since it may hold a password.
        return shlex.join(["muster", *words, *given, *(["--views", "URL"] if reads_views and self.views else [])])


@click.command()
@option("--demo", is_flag=True, help="Play a small GPU cluster and show it live; in a temporary folder without --bus.")
@queues_option
@bus_options
@views_option
def up(demo: bool, queues: Path | None, bus: str, pool: str, prefix: str, views: str | None) -> None:
    """Run the engine and the projector in one process, until interrupted."""
    if not demo:
        set_up_logging()
        run_until_stopped(_serve(Site(bus, pool, prefix, views), valid_queues(queues) if queues else None))
        return
    if _typed("queues"):
        raise click.UsageError("--demo brings its own queues, so it takes no --queues.")
    set_up_logging(logging.WARNING)
    with ExitStack() as stack:
        # MUSTER_BUS and MUSTER_VIEWS name a real pool, which made-up work must not reach.
        if not _typed("bus"):
            bus = stack.enter_context(tempfile.TemporaryDirectory(prefix="muster-demo-"))
        run_until_stopped(_demonstrate(Site(bus, pool, prefix, views if _typed("views") else None)))


def _typed(parameter: str) -> bool:
    return click.get_current_context().get_parameter_source(parameter) is ParameterSource.COMMANDLINE


async def _serve(site: Site, config: str | None) -> None:
    async with open_bus(site.bus, site.pool, site.prefix) as bus, asyncio.TaskGroup() as tasks:
        # Sent before the engine starts, so that it comes before any work that waits on the bus.
        receipt = None if config is None else await send(bus, ConfigSet(config=config))
        _start_services(tasks, bus, site)
        if receipt:
            await _require_accepted(bus, receipt)
        note(f"Pool {site.pool} is up on {site.bus}. Ctrl-C stops it. From another terminal:")
        for command in (site.command("publish", "FILE"), *_ways_to_look(site)):
            note(f"  {command}")


async def _demonstrate(site: Site) -> None:
    async with open_bus(site.bus, site.pool, site.prefix) as bus, asyncio.TaskGroup() as tasks:
        _start_services(tasks, bus, site)
        tasks.create_task(Player(bus).play(paced(demo_inputs(), speed=1.0)))
        await show_demo(bus, site.views_url, _ways_to_look(site))


def _start_services(tasks: asyncio.TaskGroup, bus: Bus, site: Site) -> None:
    """If one fails, the group stops the other and raises that error."""
    tasks.create_task(run_engine(bus))
    tasks.create_task(run_projector(bus, site.views_url))


async def _require_accepted(bus: Bus, receipt: Receipt) -> None:
    if refusal := (await await_answer(bus, receipt, timeout=None)).refusal:
        raise MusterError(f"the engine refused --queues: {refusal.message}")


def _ways_to_look(site: Site) -> list[str]:
    return [site.command("watch"), site.command("queues", reads_views=True), site.command("apps", reads_views=True)]
