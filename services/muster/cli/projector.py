"""muster projector: the service that keeps the SQL views."""

import click

from muster.bus.connect import open_bus
from muster.cli.options import bus_options, option, progress, run_until_stopped, set_up_logging, views_option
from muster.model.topics import Topic
from muster.projector.service import run_projector
from muster.views.location import default_views_url


@click.command()
@option("--drain", is_flag=True, help="Catch up with the log, then exit.")
@option("--rebuild", is_flag=True, help="Drop the views, and fill them again from the first event.")
@bus_options
@views_option
def projector(drain: bool, rebuild: bool, bus: str, pool: str, prefix: str, views: str | None) -> None:
    """Follow a pool's log, and keep SQL views of its queues, applications, allocations and nodes."""

    async def serve() -> None:
        async with open_bus(bus, pool, prefix) as opened:
            url = views or default_views_url(bus, pool, prefix)
            if not drain:
                await run_projector(opened, url, rebuild=rebuild)
                return
            _, end = await opened.bounds(Topic.EVENTS)
            with progress("Projecting", end) as advance:
                await run_projector(opened, url, drain=True, rebuild=rebuild, progress=advance)

    set_up_logging()
    run_until_stopped(serve())
