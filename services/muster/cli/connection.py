"""The flags that say how a command reaches its pool, and the choice between them."""

import functools
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click
from click.core import ParameterSource

from muster.cli.options import FILE, F, Number, bus_options, default_bus, option, with_options
from muster.model import limits
from muster.model.base import MusterError

if TYPE_CHECKING:
    from muster.client.transport import Transport

TOKEN_LENGTH = 1024

timeout_option = option(
    "--timeout",
    type=Number(0, limits.SPAN_SECONDS, min_open=True),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for the engine's answer.",
)

_OPTIONS = (
    option("--gateway", metavar="URL", help="The pool's gateway. By default, that of your own `muster up`."),
    option("--token", metavar="TOKEN", help="Your token. Prefer the variable: others can see a command line."),
    option("--token-file", type=FILE, help="A file that holds your token."),
    option("--ca-file", type=FILE, help="The authority that signed the gateway's certificate, if not a public one."),
    bus_options,
)


@dataclass(frozen=True, kw_only=True)
class Connection:
    """What the user has said. None is what they have left to the defaults."""

    gateway: str | None
    token: str | None = field(repr=False)
    ca_file: Path | None
    bus: str | None
    pool: str | None
    prefix: str | None
    views: str | None
    typed_flags: tuple[str, ...]

    @property
    def site(self) -> tuple[str, str, str]:
        """The bus, pool and prefix, with the defaults filled in."""
        return self.bus or default_bus(), self.pool or "default", self.prefix or "muster"

    def to_gateway(self) -> "Transport | None":
        """The gateway named; or, unless a bus or views are, that of the `muster up` that runs here."""
        return None if self.bus or self.views else self._any_gateway()

    def to_bus(self) -> "Transport":
        from muster.client.on_bus import BusTransport

        return BusTransport(*self.site, self.views)

    def for_jobs(self) -> "Transport":
        """Only a gateway fetches output, so a `muster up` on the bus named is preferred to that bus itself."""
        if found := self._any_gateway():
            return found
        if self.bus:
            return self.to_bus()
        raise MusterError("no `muster up` of yours runs on this machine: start one, or name a pool with --gateway")

    def command(self, *words: str) -> str:
        """What to type to reach the same pool."""
        return shlex.join(["muster", words[0], *self.typed_flags, *words[1:]])

    def _any_gateway(self) -> "Transport | None":
        from muster.client.transport import to_gateway, to_own_pool

        # httpx imports a command line of its own unless that fails, and it would double the time that httpx takes.
        sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
        if self.gateway:
            return to_gateway(self.gateway, self.token, self.pool, self.ca_file)
        return to_own_pool(self.token, self.bus, self.pool, self.prefix)


def connection_options(command: F) -> F:
    """Passes `connection`. It takes in --views, where the command has that flag."""

    @functools.wraps(command)
    def with_connection(*arguments: Any, **flags: Any) -> Any:
        connection = take_connection(click.get_current_context(), flags)
        return command(*arguments, connection=connection, **flags)

    return cast(F, with_options(with_connection, _OPTIONS))


def take_connection(context: click.Context, flags: dict[str, Any]) -> Connection:
    """Removes its own from `flags`. What is typed wins over a variable, and of two variables the gateway's."""
    source = context.get_parameter_source
    names = ("gateway", "token", "token_file", "ca_file", "bus", "pool", "prefix", "views")
    values = {name: flags.pop(name, None) for name in names}
    given = {name: value if source(name) is not ParameterSource.DEFAULT else None for name, value in values.items()}
    typed = [name for name in names if source(name) is ParameterSource.COMMANDLINE]
    if "bus" in typed or "views" in typed:
        if "gateway" in typed:
            raise click.UsageError("--gateway goes through a gateway, and --bus and --views go round it: give one.")
        given["gateway"] = None
    elif given["gateway"]:
        given["bus"] = given["views"] = None
    if (token_file := given.pop("token_file")) and "token" not in typed:
        with token_file.open(encoding="utf-8-sig", errors="replace") as file:
            given["token"] = file.readline(TOKEN_LENGTH).strip()
    repeatable = (name for name in typed if name not in ("token", "views"))  # Those two are, or may hold, secrets.
    words = tuple(word for name in repeatable for word in (f"--{name.replace('_', '-')}", str(values[name])))
    return Connection(**given, typed_flags=words)
