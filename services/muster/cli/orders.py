"""muster kill, cordon and uncordon: one input for each name, and its answer."""

import asyncio
import sys
from collections.abc import Mapping

import click

from muster.cli.completion import complete_live_app, complete_node
from muster.cli.connection import Connection, connection_options, timeout_option
from muster.cli.options import note, option
from muster.cli.text import printable
from muster.client.account import own_user
from muster.client.asynchronous import client_on
from muster.client.errors import RequestRefused
from muster.model.inputs import AppKill, Input, NodeCordon, NodeUncordon

reason_option = option("--reason", metavar="TEXT", help="Why, for the log.")


@click.command()
@click.argument("apps", nargs=-1, required=True, metavar="APP...", shell_complete=complete_live_app)
@reason_option
@timeout_option
@connection_options
def kill(apps: tuple[str, ...], reason: str | None, timeout: float, connection: Connection) -> None:
    """End jobs. Their members get SIGTERM, and SIGKILL after their grace period."""
    orders = {f"Killed {app}.": AppKill(app=app, actor=own_user(), reason=reason) for app in apps}
    _give(orders, connection, timeout)


@click.command()
@click.argument("nodes", nargs=-1, required=True, metavar="NODE...", shell_complete=complete_node)
@reason_option
@timeout_option
@connection_options
def cordon(nodes: tuple[str, ...], reason: str | None, timeout: float, connection: Connection) -> None:
    """Place no new work on nodes, even if they leave and return. What runs there runs on."""
    orders = {f"{node} takes no new work.": NodeCordon(node=node, actor=own_user(), reason=reason) for node in nodes}
    _give(orders, connection, timeout)


@click.command()
@click.argument("nodes", nargs=-1, required=True, metavar="NODE...", shell_complete=complete_node)
@reason_option
@timeout_option
@connection_options
def uncordon(nodes: tuple[str, ...], reason: str | None, timeout: float, connection: Connection) -> None:
    """Let cordoned nodes take work again."""
    orders = {f"{node} takes work again.": NodeUncordon(node=node, actor=own_user(), reason=reason) for node in nodes}
    _give(orders, connection, timeout)


def _give(orders: Mapping[str, Input], connection: Connection, timeout: float) -> None:
    """Each order is keyed by what to say once it is accepted. One that is refused does not stop the others."""

    async def send_all() -> bool:
        all_accepted = True
        async with client_on(connection.for_jobs()) as client:
            for done, order in orders.items():
                try:
                    await client.request(order, timeout=timeout)
                except RequestRefused as refusal:
                    note(f"Error: {refusal}")
                    all_accepted = False
                else:
                    click.echo(printable(done))
        return all_accepted

    if not asyncio.run(send_all()):
        sys.exit(1)
