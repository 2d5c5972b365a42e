"""muster config check and muster config set."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from muster.cli.connection import Connection, connection_options, timeout_option
from muster.cli.files import check_queues, valid_queues
from muster.cli.options import FILE, json_option, option, print_json
from muster.cli.text import printable
from muster.model.base import MusterError
from muster.model.config import Report
from muster.model.wording import counted

if TYPE_CHECKING:
    from muster.bus.records import AnswerRecord


@click.group()
def config() -> None:
    """Check a queues.yaml, or put it in force."""


@config.command()
@click.argument("file", type=FILE)
@json_option
def check(file: Path, as_json: bool) -> None:
    """Report every fault of a queues.yaml. The exit status is 0 if it is valid, and 1 if not."""
    _, report = check_queues(file)
    if as_json:
        print_json(_as_json(report))
    else:
        _print_report(file, report)
    if report.faults:
        sys.exit(1)


@config.command("set")
@click.argument("file", type=FILE)
@option("--dry-run", is_flag=True, help="Send nothing, and show what would change right now.")
@timeout_option
@connection_options
@json_option
def set_config(file: Path, dry_run: bool, timeout: float, connection: Connection, as_json: bool) -> None:
    """Check a queues.yaml, send it to the pool, and wait until the engine has put it in force."""
    if dry_run:
        from muster.cli.dry_run import show_dry_run

        show_dry_run(file, valid_queues(file), connection, as_json)
        return

    # Imported here, so that `config check` starts without the client.
    import asyncio

    import msgspec

    from muster.client.account import own_user
    from muster.client.asynchronous import client_on
    from muster.model.inputs import ConfigSet

    text = valid_queues(file)
    transport = connection.to_gateway() or connection.to_bus()

    async def send() -> "AnswerRecord":
        async with client_on(transport) as client:
            return await client.answer(await client.publish(ConfigSet(config=text, actor=own_user())), timeout=timeout)

    answer = asyncio.run(send())
    if as_json:
        print_json(msgspec.to_builtins(answer))
    if answer.refusal:
        raise MusterError(f"the engine refused {file}, and the old queues stay: {answer.refusal.message}")
    if not as_json:
        click.echo(printable(f"{file} is in force in {transport.name}, from event {answer.seq:,}."))


def _as_json(report: Report) -> dict[str, object]:
    return {
        "valid": not report.faults,
        "faults": [fault._asdict() for fault in report.faults],
        "warnings": [warning._asdict() for warning in report.warnings],
        "partitions": {found.name: [queue.path for queue in found.queues] for found in report.partitions},
    }


def _print_report(file: Path, report: Report) -> None:
    findings = [(fault, "error") for fault in report.faults] + [(warning, "warning") for warning in report.warnings]
    for (line, message), kind in sorted(findings):
        click.echo(printable(f"{file}, line {line}: {kind}: {message}"))
    if report.faults:
        verdict = f"is not valid: {counted(len(report.faults), 'error')}"
    else:
        queues = sum(len(partition.queues) for partition in report.partitions)
        verdict = f"is valid: {counted(len(report.partitions), 'partition')}, {counted(queues, 'queue')}"
    click.echo(printable(f"{file} {verdict}, {counted(len(report.warnings), 'warning')}."))
