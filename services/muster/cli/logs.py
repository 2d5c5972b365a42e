"""muster logs: what a job has written."""

import asyncio
import sys

import click

from muster.cli import following
from muster.cli.completion import complete_app
from muster.cli.connection import Connection, connection_options
from muster.cli.options import option
from muster.client.asynchronous import client_on
from muster.model import limits
from muster.model.base import MusterError

_NUMBER = click.IntRange(0, limits.AMOUNT)


@click.command()
@click.argument("app", shell_complete=complete_app)
@option("--follow", "-f", is_flag=True, help="Go on until the job has ended.")
@option("--ask", "--step", "ask", metavar="NAME", help="Only this step of a pipeline.")
@option("--index", type=_NUMBER, metavar="N", help="Only this member, from 0.")
@option("--attempt", type=_NUMBER, metavar="N", help="Only this attempt, from 0.")
@option("--submission", type=_NUMBER, metavar="SEQ", help="An earlier job of that name, by its submission.")
@connection_options
def logs(
    app: str,
    follow: bool,
    ask: str | None,
    index: int | None,
    attempt: int | None,
    submission: int | None,
    connection: Connection,
) -> None:
    """Print the output of the latest job named APP. Where several members or attempts wrote, each line says which."""
    selection = following.Selection(ask, index, attempt)

    async def fetch() -> bool:
        transport = connection.for_jobs()
        async with client_on(transport) as client:
            if not transport.has_logs:
                raise MusterError("output stays on the nodes, and only a gateway can fetch it: name one with --gateway")
            found = await client.app(app if submission is None else submission)
            if found.app != app:
                raise MusterError(f"submission {submission} is {found.app!r}, not {app!r}")
            selection.asks_among(await client.asks(found.submission))
            if not follow:
                return await following.show(client, found, selection)
            await following.follow(client, found.submission, selection)
            return True

    if not asyncio.run(fetch()):
        sys.exit(1)
