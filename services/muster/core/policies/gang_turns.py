"""Gangs never deadlock: of those that compete, only the one with the turn may hold a part of what it needs."""

from muster.core.entities import App, Quota
from muster.core.room import Size
from muster.core.state import Events, State
from muster.model.events import GangTurnTaken


def rival(state: State, app: App) -> App | None:
    """A competing gang that has the turn."""
    if app.submission in state.turns:
        return None
    own = interests(state, app) if state.turns else frozenset()
    return next((other for other in state.turns.values() if not own.isdisjoint(interests(state, other))), None)


def interests(state: State, app: App) -> frozenset[Quota | Size]:
    """Gangs compete if they have one in common: a max, a limit, or a size of node that takes a placeholder of each."""
    groups = app.groups
    capacities = (node for node in state.open_capacities if any(node.covers(group.size) for group in groups))
    return frozenset([*capacities, *(quota for quota in app.quotas if quota.max)])


def take_turn(state: State, app: App) -> Events:
    if app.submission not in state.turns:
        yield GangTurnTaken(**app.ref)
