"""muster run: submit a command, and perhaps stay for its output and its exit status."""

import asyncio
import sys
import uuid
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from muster.bus.records import AppStateRecord
from muster.cli.connection import Connection, connection_options, timeout_option
from muster.cli.following import Selection, follow
from muster.cli.job import ONLY_STEP, Job, Step, submission_of
from muster.cli.job_options import job_options, run_option, with_flags
from muster.cli.options import FILE, json_option, note, print_json
from muster.cli.text import printable
from muster.client.asynchronous import AsyncClient, checked, client_on
from muster.client.errors import NoAnswer
from muster.client.records import App
from muster.model.base import MusterError
from muster.model.details import Failure
from muster.model.inputs import AppSubmit
from muster.model.parsing import encode_json
from muster.model.states import ENDED_STATES, AppResult, EndReason

_ENDINGS = {
    EndReason.TIME_LIMIT: "reached its time limit",
    EndReason.START_TIMEOUT: "was never started by its node",
    EndReason.NODE_LOST: "lost its node",
    EndReason.GANG_TIMEOUT: "found no room before the gang's timeout",
    EndReason.CANCELLED: "was cancelled",
}
_CAUSES = {"outOfMemory": "ran out of memory", "startFailed": "could not be started", "signal": "was ended by a signal"}


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, metavar="-- COMMAND...")
@run_option("--file", "-f", type=FILE, help="A job file in place of the command. Flags override it.")
@job_options
@run_option("--wait", is_flag=True, help="Show the output, and exit with the job's status.")
@run_option("--dry-run", is_flag=True, help="Print the input as JSON, and send nothing.")
@run_option("--id", metavar="ID", help="Makes running this again harmless: for 24 hours it submits only once.")
@timeout_option
@connection_options
@json_option
def run(
    command: tuple[str, ...],
    file: Path | None,
    wait: bool,
    dry_run: bool,
    id: str | None,
    timeout: float,
    connection: Connection,
    as_json: bool,
    **flags: Any,
) -> None:
    """Run a command on the pool, in the current folder, and print the job's name.

    No shell reads the command, and of your environment it gets only what --env names.
    """
    if wait and as_json:
        raise click.UsageError("With --wait, stdout is the job's own output, so it takes no --json.")
    submit = checked(submission_of(with_flags(_described(command, file), flags), id))
    if dry_run:
        click.echo(encode_json(submit))
        return
    job = _Run(submit, connection)
    try:
        status = asyncio.run(job.run(timeout, wait, as_json))
    except KeyboardInterrupt:
        job.tell_of_interruption()
        raise
    sys.exit(status)


def _described(command: tuple[str, ...], file: Path | None) -> Job:
    if bool(command) == bool(file):
        raise click.UsageError("Give a command after --, as in `muster run -- python train.py`, or a job file with -f.")
    if not file:
        return Job(steps={ONLY_STEP: Step(command=command)})
    from muster.cli.job_file import read_job_file  # Only a file needs the YAML library.

    return read_job_file(file)


class _Run:
    def __init__(self, submit: AppSubmit, connection: Connection) -> None:
        self._submit = submit
        self._connection = connection
        self._id = submit.id or uuid.uuid4().hex
        self._name = submit.app
        self._submitted = False

    async def run(self, timeout: float, wait: bool, as_json: bool) -> int:
        transport = self._connection.for_jobs()
        async with client_on(transport) as client:
            submission, is_new = await self._send(client, timeout)
            if not is_new:
                note(f"This id has already submitted {self._name}, so nothing new is.")
            elif wait:
                note(f"Submitted {self._name}.")
            if as_json:
                print_json({"app": self._name, "submission": submission})
            elif wait:
                ended = await (
                    follow(client, submission, Selection()) if transport.has_logs else self._end(client, submission)
                )
                note(f"{self._name} {outcome(ended)}.")
                return exit_status(ended)
            else:
                click.echo(printable(self._name))
                if sys.stderr.isatty():
                    note(f"To follow it: {self._command('logs', '-f')}")
            return 0

    def tell_of_interruption(self) -> None:
        if self._submitted:
            note(f"Stopped watching. {self._name} is not killed, and goes on.")
            note(f"  To follow it: {self._command('logs', '-f')}")
            note(f"  To stop it:   {self._command('kill')}")
        else:
            note(f"Interrupted before the answer came. {self._if_unsure()}")

    async def _send(self, client: AsyncClient, timeout: float) -> tuple[int, bool]:
        """The submission, and whether it is a new one."""
        try:
            answer = await client.request(replace(self._submit, id=self._id), timeout=timeout)
        except NoAnswer as silence:
            cause, _, _advice_for_programs = str(silence).partition(". ")
            raise MusterError(f"{cause}. {self._if_unsure()}") from None
        self._submitted = True
        if answer.repeats:
            async with client.subscribe(after=answer.repeats) as changes:  # On the bus, there may be no views to ask.
                self._name = (await anext(changes)).app
        return answer.repeats or answer.seq, not answer.repeats

    async def _end(self, client: AsyncClient, submission: int) -> AppStateRecord:
        note("Its output is not shown: only a gateway can fetch that.")
        async with client.subscribe(after=submission, apps=[self._name]) as changes:
            while (change := await anext(changes)).submission != submission or change.state not in ENDED_STATES:
                pass
            return change

    def _if_unsure(self) -> str:
        return f"{self._name} may or may not be submitted. Run the same command with --id {self._id} to have it once"

    def _command(self, *words: str) -> str:
        return self._connection.command(*words, *(["--"] if self._name.startswith("-") else []), self._name)


def outcome(app: App | AppStateRecord) -> str:
    if app.result is AppResult.SUCCEEDED:
        return "succeeded"
    if app.result is AppResult.CANCELLED:
        return f"was {app.reason}"
    return f"failed: {_describe(app.failure) if app.failure else app.reason}"


def _describe(failure: Failure) -> str:
    if failure.reason is EndReason.FINISHED:
        how = f"{_CAUSES.get(failure.cause or '', 'exited')}, with status {failure.exit_code}"
    else:
        how = _ENDINGS.get(failure.reason, f"was stopped ({failure.reason})")
    return f"{failure.ask}[{failure.index}] {how}"


def exit_status(app: App | AppStateRecord) -> int:
    """That of the first member to fail, if it has one that is no success; else 1."""
    if app.result is AppResult.SUCCEEDED:
        return 0
    code = app.failure.exit_code if app.failure else None
    return code if code and 0 < code < 256 else 1
