"""muster completion, and the names that a shell is offered."""

import os
import shlex
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.shell_completion import get_completion_class

from muster.cli.connection import take_connection
from muster.cli.options import note, option
from muster.model.base import MusterError
from muster.model.states import ENDED_STATES, AppState

if TYPE_CHECKING:
    from muster.client.asynchronous import AsyncClient

OFFERED = 1_000
PATIENCE_SECONDS = 2.0

_ZSH_CONDITION = " if ~/.zshrc has `fpath+=~/.zfunc` before `compinit`."


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@option("--install", is_flag=True, help="Write it where the shell looks for it, and not to stdout.")
@click.pass_context
def completion(context: click.Context, shell: str, install: bool) -> None:
    """Print the script that completes commands, flags, and the names of jobs and nodes.

    Use it as in `eval "$(muster completion bash)"`, or once with --install.
    """
    completer = get_completion_class(shell)
    assert completer is not None
    script = completer(context.find_root().command, {}, "muster", "_MUSTER_COMPLETE").source()
    if not install:
        click.echo(script)
        return
    path = _place_of_script(shell)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(script)
    note(f"Wrote {path}, which new shells will find" + (_ZSH_CONDITION if shell == "zsh" else "."))


def _place_of_script(shell: str) -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    return {
        "bash": data / "bash-completion/completions/muster",
        "fish": data / "fish/vendor_completions.d/muster.fish",
        "zsh": Path.home() / ".zfunc/_muster",
    }[shell]


def complete_app(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    async def names(client: "AsyncClient") -> list[str]:
        return [app.app for app in await client.apps(limit=OFFERED)]

    return _offer(context, begun, names)


def complete_live_app(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    async def names(client: "AsyncClient") -> list[str]:
        return [app.app for app in await client.apps(states=set(AppState) - ENDED_STATES, limit=OFFERED)]

    return _offer(context, begun, names)


def complete_node(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    async def names(client: "AsyncClient") -> list[str]:
        return [node.node for node in await client.nodes()]

    return _offer(context, begun, names)


def _offer(context: click.Context, begun: str, names: Callable[["AsyncClient"], Awaitable[list[str]]]) -> list[str]:
    """A pool that cannot be reached offers nothing: an error would land in the middle of the line being typed."""
    import asyncio

    from muster.client.asynchronous import client_on

    async def fetch() -> list[str]:
        transport = take_connection(context, dict(context.params)).for_jobs()
        async with client_on(transport) as client, asyncio.timeout(PATIENCE_SECONDS):
            return await names(client)

    try:
        found = asyncio.run(fetch())
    except (MusterError, OSError, click.UsageError):
        return []
    # Others choose these names, and bash puts a completion on the line unquoted.
    return sorted({name for name in found if name.startswith(begun) and shlex.quote(name) == name})
