"""muster simulate: a workload through the real core, in simulated time."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import click

from muster.cli.files import load_inputs, nodes_option, queues_option
from muster.cli.options import FILE, Number, json_option, option, pool_option, prefix_option, print_json, progress, warn
from muster.cli.outcome import Setbacks, print_outcome
from muster.model.base import microseconds
from muster.model.events import Entry
from muster.simulator.simulation import Simulation
from muster.simulator.workload import TimedInput

_LATEST_SECONDS = 1e12
_TRANSACTION_EVENTS = 2_000


@click.command()
@click.argument("file", type=FILE)
@queues_option
@nodes_option
@option(
    "--until",
    type=Number(0, _LATEST_SECONDS),
    metavar="SECONDS",
    help="Stop after all that happens at this time. Without it, run until nothing more can happen.",
)
@json_option
@option(
    "--bus",
    # MUSTER_BUS names a live pool, which is no place for a simulation's log.
    envvar="MUSTER_SIMULATE_BUS",
    metavar="ADDRESS",
    help="Keep the log on this bus, in a pool that has none yet.",
)
@pool_option
@prefix_option
def simulate(
    file: Path,
    queues: Path | None,
    nodes: Path | None,
    until: float | None,
    as_json: bool,
    bus: str | None,
    pool: str,
    prefix: str,
) -> None:
    """Run a scenario or a trace through the scheduler, and show how it ends."""
    inputs = load_inputs(file, nodes, queues)
    setbacks = Setbacks()
    with progress("Simulating", len(inputs)) as advance:
        simulation = Simulation(_counting(inputs, advance), pool)
        batches = simulation.run(None if until is None else microseconds(until))
        if bus:
            _keep_log(batches, setbacks.observe, bus, pool, prefix)
        else:
            for entries in batches:
                setbacks.observe(entries)
    outcome = simulation.outcome()
    if outcome["apps"] and not outcome["nodes"] and not outcome["summary"]["placements"]:
        warn("there are no nodes, so nothing could run: add node.add lines, or give --nodes")
    if as_json:
        for line in setbacks.digest():
            warn(line)
        print_json(outcome)
    else:
        print_outcome(outcome, setbacks)


def _counting(inputs: Iterable[TimedInput], advance: Callable[[int], None]) -> Iterator[TimedInput]:
    for done, input in enumerate(inputs):
        advance(done)
        yield input


def _keep_log(
    batches: Iterator[list[Entry]], observe: Callable[[list[Entry]], None], address: str, pool: str, prefix: str
) -> None:
    # Imported here: these take longer to load than a small simulation takes to run.
    import asyncio

    from muster.bus.connect import open_bus
    from muster.bus.log import write_new_log

    async def write() -> None:
        async with open_bus(address, pool, prefix) as bus, write_new_log(bus) as log:
            unwritten: list[Entry] = []
            for entries in batches:
                observe(entries)
                unwritten += entries
                if len(unwritten) >= _TRANSACTION_EVENTS:  # A commit for each step would spend the run on the disk.
                    await log.commit(unwritten)
                    unwritten = []
            await log.commit(unwritten)

    asyncio.run(write())
