"""`muster engine`."""

import click

from muster.bus.connect import open_bus
from muster.cli.options import bus_options, option, run_until_stopped, set_up_logging
from muster.engine.service import run_engine


@click.command()
@bus_options
@option("--drain", is_flag=True, help="Answer the inputs that are waiting, settle, and exit.")
@option("--json-outputs", is_flag=True, help="Write app-states and answers as JSON instead of Avro.")
def engine(bus: str, pool: str, prefix: str, drain: bool, json_outputs: bool) -> None:
    """Run the service that decides.

    It recovers the pool from its log and takes over from any other engine, which then stops.
    """

    async def serve() -> None:
        async with open_bus(bus, pool, prefix) as opened:
            await run_engine(opened, drain=drain, json_outputs=json_outputs)

    set_up_logging()
    run_until_stopped(serve())
