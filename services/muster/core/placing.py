"""Placing one member, and what follows from that."""

from muster.core import lifecycle
from muster.core.entities import App, Ask, Node
from muster.core.policies.gang_restart import phase_change
from muster.core.releasing import end_keeps, release_placeholders
from muster.core.state import Events, State
from muster.model.details import Placed
from muster.model.events import MembersPlaced, TimerSet
from muster.model.states import AppState, EndReason, GangPhase, TimerKind


def place(state: State, ask: Ask, node: Node, devices: tuple[int, ...], replaces: int | None = None) -> Events:
    """A member that goes elsewhere than where its placeholder is releases that afterwards."""
    app, spec = ask.app, ask.spec
    left_behind = next(iter(ask.placeholders.values()), None) if spec.task_group and replaces is None else None
    index, attempt, _ = ask.next_member
    confirms = node.start_timeout is not None and not spec.placeholder
    member = Placed(
        placement=state.next_placement,
        index=index,
        attempt=attempt,
        node=node.name,
        devices=devices,
        start_by=state.time + (node.start_timeout or 0) if confirms else None,
        replaces=left_behind.placement if left_behind else replaces,
    )
    if spec.placeholder and app.gang and not app.gang.begun:
        yield TimerSet(kind=TimerKind.GANG, subject=app.submission, deadline=state.time + app.gang.spec.timeout)
    ends_by = None if spec.time_limit is None else state.time + spec.time_limit
    yield MembersPlaced(**ask.ref, members=[member], ends_by=ends_by)
    if left_behind:
        yield from release_placeholders([left_behind], EndReason.REPLACED)
    if spec.placeholder or ask.holds or ask.reservations or ask.claims:
        if not spec.placeholder:
            yield from end_keeps(ask.holds.values(), "the member is placed")
        yield from end_needless_keeps(ask, "the member is placed")
    if spec.placeholder:
        yield from _complete_gang(state, app)
    elif app.state is AppState.ACCEPTED:
        yield from lifecycle.start(state, app, "its first member is placed")
    elif app.state is AppState.STARTING and app.placements > 1:
        yield lifecycle.transition(state, app, "run", "its second member is placed")


def end_needless_keeps(ask: Ask, reason: str) -> Events:
    """An ask keeps room for no more members than it has ready. The newest keeps go first."""
    while len(ask.claims) > ask.ready:
        yield from end_keeps([next(reversed(ask.claims.values()))], reason)
    while len(ask.reservations) > ask.unclaimed:
        yield from end_keeps([next(reversed(ask.reservations.values()))], reason)
    if not any(each.unclaimed for each in (ask.app.groups if ask.spec.placeholder else [ask])):
        yield from end_keeps(ask.holder.holds.values(), reason)


def _complete_gang(state: State, app: App) -> Events:
    if not any(group.pending for group in app.groups):
        yield phase_change(app, GangPhase.COMPLETE)
        yield from lifecycle.start(state, app, "its last placeholder is placed")
