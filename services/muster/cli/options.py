"""What commands share: flags, running a service, and output. Heavy libraries are imported where they are used."""

import json
import math
import signal
import sys
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from muster.cli.kafka_options import kafka_options
from muster.cli.text import printable
from muster.host import data_folder

if TYPE_CHECKING:
    from rich.table import Table

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class Number(click.FloatRange):
    """A range that NaN is not in."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


class ReadBy(click.ParamType[object]):
    """A value that a function reads. Its ValueError is the complaint."""

    name = "value"

    def __init__(self, read: Callable[[str], object]) -> None:
        self._read = read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._read(value)
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)


def option(flag: str, *declarations: str, **settings: Any) -> Callable[[F], F]:
    """A `click.option` with its variable: `--from-start` is MUSTER_FROM_START."""
    settings.setdefault("envvar", "MUSTER_" + flag.removeprefix("--").replace("-", "_").upper())
    return click.option(flag, *declarations, show_envvar=True, **settings)


def with_options(command: F, options: Sequence[Callable[[F], F]]) -> F:
    """As if they stood above the command as decorators, in this order."""
    for add_option in reversed(options):
        command = add_option(command)
    return command


def is_typed(parameter: str) -> bool:
    """On the command line, and not in a variable."""
    return click.get_current_context().get_parameter_source(parameter) is ParameterSource.COMMANDLINE


def is_given(parameter: str) -> bool:
    """On the command line or in a variable."""
    return click.get_current_context().get_parameter_source(parameter) is not ParameterSource.DEFAULT


def default_bus() -> str:
    return str(data_folder())


pool_option = option("--pool", default="default", show_default=True, metavar="NAME", help="The pool of nodes.")
prefix_option = option(
    "--prefix", default="muster", show_default=True, metavar="NAME", help="What the names of topics begin with."
)


def bus_option(command: F) -> F:
    """Passes `bus`. The flags for Kafka's TLS and SASL come with it."""
    address_option = option(
        "--bus",
        default=default_bus,
        show_default="your data folder",
        metavar="ADDRESS",
        help="kafka://host:port, the folder of an embedded bus, or an exported log, which can only be read.",
    )
    return address_option(kafka_options(command))


def bus_options(command: F) -> F:
    """Passes `bus`, `pool` and `prefix`."""
    return pool_option(prefix_option(bus_option(command)))


def views_option(command: F) -> F:
    """Passes `views`, which is None unless the user named a database."""
    explanation = "The database of the views: sqlite:///… or postgresql://…. By default, a file in the bus's folder."
    return option("--views", metavar="URL", help=explanation)(command)


def json_option(command: F) -> F:
    """Passes `as_json`."""
    return option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")(command)


def run_until_stopped(work: Coroutine[Any, Any, T]) -> T | None:
    """Run a service to its end. SIGTERM and SIGINT cancel it, which is an ordinary way to stop: the result is None."""
    import asyncio

    async def supervise() -> T | None:
        task = asyncio.create_task(work)
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, task.cancel)
        await asyncio.wait([task])
        return None if task.cancelled() else task.result()

    try:
        return asyncio.run(supervise())
    except ExceptionGroup as group:
        raise _first_failure(group) from None


def _first_failure(error: Exception) -> Exception:
    """When one task of a group fails, the others are cancelled, so the first error is the cause."""
    return _first_failure(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def warn(message: str) -> None:
    click.echo(f"Warning: {printable(message)}", err=True)


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, separators=(",", ":")))


def table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], *, title: str = "", numeric: Collection[str] = ()
) -> "Table":
    """Cells are shown as plain text, and None as nothing. The `numeric` columns are aligned to the right."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    heading = Text(printable(title), style="bold") if title else None
    result = Table(title=heading, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    result.min_width = heading.cell_len if heading else None  # Or a narrow table would fold its title.
    for column in columns:
        result.add_column(Text(printable(column)), justify="right" if column in numeric else "left", overflow="fold")
    for row in rows:
        result.add_row(*(Text("" if cell is None else printable(str(cell))) for cell in row))
    return result


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], *, title: str = "", numeric: Collection[str] = ()
) -> None:
    from rich.console import Console

    # In a pipe no row is folded, so that grep finds whole names.
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(table(columns, rows, title=title, numeric=numeric))
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar on stderr, if that is a terminal. Call what it gives with how much is done so far."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.update(task, completed=done)
