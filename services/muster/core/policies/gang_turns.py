"""Gangs never deadlock: of those that compete, only the one with the turn may hold a part of what it needs."""

from muster.core.entities import App
from muster.core.state import Events, State
from muster.model.events import GangTurnTaken


def rival(state: State, app: App) -> App | None:
    """A competing gang that has the turn."""
    if app.submission in state.turns:
        return None
    return next((other for other in state.turns.values() if _compete(state, app, other)), None)


def _compete(state: State, one: App, other: App) -> bool:
    if any(quota.max and quota in other.quotas for quota in one.quotas):
        return True
    return any(
        all(any(capacity.covers(group.size) for group in gang.groups) for gang in (one, other))
        for capacity in state.open_capacities
    )


def take_turn(state: State, app: App) -> Events:
    if app.submission not in state.turns:
        yield GangTurnTaken(**app.ref)
