"""muster reserve: book capacity ahead of time, change or give up a booking, and show the plan."""

import asyncio
import functools
import re
import time
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from datetime import time as time_of_day
from typing import Any, get_args

import click

from muster.cli.connection import Connection, connection_options, timeout_option
from muster.cli.job import STEP_SETTINGS, read_seconds
from muster.cli.options import F, json_option, note, option, print_json, views_option
from muster.cli.plan import print_plan, print_reservation
from muster.cli.text import printable
from muster.client.account import own_groups, own_user
from muster.client.asynchronous import client_on
from muster.client.errors import Unavailable
from muster.client.outcome import reservation_outcome
from muster.client.queries import PAGE_ITEMS, QueueQuery, ReservationQuery, checked, following
from muster.client.records import Page, Queue, Reservation
from muster.model.base import MusterError, shorten
from muster.model.inputs import ReservationDelete, ReservationSubmit, ReservationUpdate, Stage
from muster.model.queues import ROOT, qualified
from muster.model.reservations import LIVE_STATES, Interpreter

_STAGE_SETTINGS: dict[str, Callable[[str], Any]] = {
    **{name: STEP_SETTINGS[name] for name in ("cpu", "memory", "gpu", "count")},
    "concurrency": STEP_SETTINGS["count"],
    "duration": functools.partial(read_seconds, 0.001),
}


def _read_moment(text: str) -> float:
    if text.startswith("+"):
        return int(time.time()) + read_seconds(0, text[1:])
    if re.fullmatch(r"[0-9]{9,10}(\.[0-9]{1,6})?", text):
        return float(text)
    try:
        if not re.fullmatch(r"[0-9]{2}:[0-9]{2}(:[0-9]{2})?", text):
            return datetime.fromisoformat(text.replace(" UTC", "Z")).timestamp()
        today = datetime.combine(datetime.now().date(), time_of_day.fromisoformat(text))
        return (today if today > datetime.now() else today + timedelta(days=1)).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"{shorten(text)!r} is no time: write 22:00, +2h, 2026-03-01T09:30Z or Unix seconds") from None


def _read_stage(text: str) -> Stage:
    settings = {}
    for name, _, value in (pair.strip().partition("=") for pair in text.split(",")):
        if name not in _STAGE_SETTINGS:
            raise ValueError(f"{shorten(name)!r} is none of {', '.join(_STAGE_SETTINGS)}")
        settings[name] = _STAGE_SETTINGS[name](value)
    if "duration" not in settings:
        raise ValueError(f"{shorten(text)!r} needs a duration, as in cpu=2,count=10,duration=15m")
    return _stage(**settings)


def _stage(duration: float, count: int = 1, concurrency: int | None = None, **resources: str) -> Stage:
    """As with `muster run`, a member has one core unless more is said."""
    return Stage(resources={"cpu": "1", **resources}, count=count, concurrency=concurrency or count, duration=duration)


def _option(flag: str, name: str, metavar: str | None, help: str, **settings: Any) -> Callable[[F], F]:
    """The variables are MUSTER_RESERVE_*, since --queue and --until mean other things elsewhere."""
    return option(flag, name, metavar=metavar, help=help, envvar=f"MUSTER_RESERVE_{flag[2:].upper()}", **settings)


def _read_option(
    flag: str, name: str, read: Callable[[str], object], metavar: str, help: str, **settings: Any
) -> Callable[[F], F]:
    def parse(text: str) -> object:
        try:
            return read(text)
        except ValueError as error:
            raise click.BadParameter(f"{error}.") from None

    return _option(flag, name, metavar, help, type=parse, **settings)


def _stage_option(name: str, metavar: str, help: str) -> Callable[[F], F]:
    return _read_option(f"--{name}", name, _STAGE_SETTINGS[name], metavar, help)


def _request_options(command: F) -> F:
    options: Sequence[Callable[[F], F]] = (
        _read_option(
            "--from", "arrival", _read_moment, "TIME", "The earliest start: 22:00, +2h, or ISO 8601. Else now."
        ),
        _read_option(
            "--until", "deadline", _read_moment, "TIME", "The latest end. By default, it must start at --from."
        ),
        _stage_option("duration", "TIME", "How long the members run, such as 1h30m."),
        _stage_option("cpu", "CORES", "Cores for each member; 1 by default."),
        _stage_option("memory", "SIZE", "Memory for each member, such as 8Gi."),
        _stage_option("gpu", "DEVICES", "GPUs for each member."),
        _stage_option("count", "N", "How many members."),
        _stage_option("concurrency", "N", "How many of them must run together; all by default."),
        _read_option(
            "--stage",
            "stages",
            _read_stage,
            "SETTINGS",
            "The six flags above in one, as cpu=2,count=10,duration=15m. May be repeated.",
            multiple=True,
        ),
        _option(
            "--interpreter",
            "interpreter",
            "HOW",
            "ALL stages (the default), ANY one, or all in ORDER or ORDER_NO_GAP.",
            type=click.Choice(get_args(Interpreter), case_sensitive=False),
            default="ALL",
        ),
        _read_option(
            "--every", "period", functools.partial(read_seconds, 0.001), "TIME", "Repeat it, such as every 24h."
        ),
        _read_option(
            "--priority", "priority", STEP_SETTINGS["priority"], "N", "If capacity is lost, lower goes first."
        ),
        timeout_option,
        connection_options,
        views_option,
        json_option,
    )
    return functools.reduce(lambda decorated, add: add(decorated), reversed(options), command)


def _request(name: str, flags: dict[str, Any]) -> dict[str, Any]:
    stages, arrival, deadline = _stages(flags), flags["arrival"], flags["deadline"]
    if deadline is None:
        if arrival is None:
            raise click.UsageError("Say when: give --from, --until or both.")
        lengths = [stage.duration * (stage.count // stage.concurrency or 1) for stage in stages]
        deadline = arrival + (sum if flags["interpreter"].startswith("ORDER") else max)(lengths)
    return {
        **_sender(name),
        "arrival": int(time.time()) if arrival is None else arrival,
        "deadline": deadline,
        "stages": stages,
        "interpreter": flags["interpreter"],
        "period": flags["period"] or 0,
        "priority": flags["priority"] or 0,
    }


def _stages(flags: dict[str, Any]) -> tuple[Stage, ...]:
    single = {name: flags[name] for name in _STAGE_SETTINGS if flags[name] is not None}
    if flags["stages"] and single:
        raise click.UsageError(f"--{next(iter(single))} describes the only stage: with --stage, put it there.")
    if not flags["stages"] and "duration" not in single:
        raise click.UsageError("Say how long: give --duration, or --stage.")
    return flags["stages"] or (_stage(**single),)


def _sender(name: str) -> dict[str, Any]:
    return {"reservation": name, "user": own_user(), "groups": own_groups(), "actor": own_user()}


@click.group()
def reserve() -> None:
    """Book capacity ahead of time, for jobs that must start when they were promised to."""


@reserve.command()
@click.argument("name")
@_option("--queue", "queue", "QUEUE", "A queue that takes reservations.", required=True)
@_request_options
def book(name: str, queue: str, timeout: float, connection: Connection, as_json: bool, **flags: Any) -> None:
    """Book a reservation, and show the times that it got."""
    asyncio.run(_plan(ReservationSubmit(queue=queue, **_request(name, flags)), connection, timeout, as_json))


@reserve.command()
@click.argument("name")
@_request_options
def update(name: str, timeout: float, connection: Connection, as_json: bool, **flags: Any) -> None:
    """Replace a reservation's whole definition. If the new one is refused, the old one stands."""
    asyncio.run(_plan(ReservationUpdate(**_request(name, flags)), connection, timeout, as_json))


async def _plan(
    input: ReservationSubmit | ReservationUpdate, connection: Connection, timeout: float, as_json: bool
) -> None:
    async with client_on(connection.for_jobs()) as client:
        await client.request(input, timeout=timeout)
        try:
            (booked,) = await client.reservations(reservation=input.reservation)
        except Unavailable as error:
            note(f"{input.reservation} is booked, but its times cannot be shown: {error}")
            return
    if as_json:
        print_json({"reservations": {booked.reservation: reservation_outcome(booked)}})
    else:
        print_reservation(booked)


@reserve.command()
@click.argument("name")
@option("--reason", metavar="TEXT", help="Why, for the log.")
@timeout_option
@connection_options
def delete(name: str, reason: str | None, timeout: float, connection: Connection) -> None:
    """Give a reservation up. Its jobs run on without it, or are killed, as the queue's reservation.expiry says."""

    async def send() -> None:
        async with client_on(connection.for_jobs()) as client:
            await client.request(ReservationDelete(**_sender(name), reason=reason), timeout=timeout)

    asyncio.run(send())
    click.echo(printable(f"Deleted {name}."))


@reserve.command("list")
@_option("--queue", "queue", "QUEUE", "Only this queue's plan, or those below it.")
@_option("--all", "ended_too", None, "Also those that were refused or have ended. JSON always has them.", is_flag=True)
@connection_options
@views_option
@json_option
def list_plans(queue: str | None, ended_too: bool, connection: Connection, as_json: bool) -> None:
    """Show each plan: its reservations, and how much is booked from now on."""
    states = () if ended_too or as_json else tuple(sorted(LIVE_STATES))
    query = checked(ReservationQuery(queue=queue, state=states, limit=PAGE_ITEMS))
    tree, found = asyncio.run(_read(connection, query))
    if as_json:
        print_json({"reservations": {each.reservation: reservation_outcome(each) for each in found}})
        return
    plans = {each.queue: each.plan_capacity for each in tree.items if each.plan_capacity is not None}
    within = f"{qualified(queue or ROOT)}."
    paths = sorted({each.queue for each in found} | {path for path in plans if f"{path}.".startswith(within)})
    if not paths:
        raise MusterError(f"no queue in {within[:-1]} takes reservations: set reservation.enabled in queues.yaml")
    for path in paths:
        print_plan(path, plans.get(path), [each for each in found if each.queue == path], tree.position)


async def _read(connection: Connection, first: ReservationQuery) -> tuple[Page[Queue], Sequence[Reservation]]:
    transport = connection.to_gateway() or connection.to_bus()
    query: ReservationQuery | None = first
    found: list[Reservation] = []
    try:
        while query:
            page = await transport.read(query)
            found += page.items
            query = following(query, page)
        return await transport.read(QueueQuery()), found
    finally:
        await transport.close()
