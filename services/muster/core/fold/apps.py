"""Events about an application as a whole."""

from muster.core.entities import App, Gang, Quota
from muster.core.fold.books import charge, forget_if_over, leave_quotas, recount_app, recount_ready
from muster.core.state import State
from muster.model.details import Allowance
from muster.model.events import (
    AllowancesChanged,
    AppStateChanged,
    AppSubmitted,
    Entry,
    GangPhaseChanged,
    GangTurnTaken,
)
from muster.model.quantities import add
from muster.model.states import AppState, GangPhase, TimerKind


def allowance_name(allowance: Allowance) -> str:
    return f"{allowance.kind} {allowance.name} in {allowance.queue}"


def app_submitted(state: State, event: AppSubmitted) -> None:
    leaf = state.queues[event.queue] if event.queue else None
    quotas = (*leaf.lineage, *_open_allowances(state, event.allowances)) if leaf else ()
    gang = Gang(event.gang) if event.gang else None
    entry = Entry(state.seq, state.time, event.submission, event)
    app = App(event.app, event.submission, event, leaf, event.allowances, quotas, gang, entry)
    state.apps[app.name] = state.submissions[app.submission] = app
    for quota in quotas:
        quota.live_apps += 1
    if leaf:
        leaf.apps[app.submission] = app


def _open_allowances(state: State, allowances: tuple[Allowance, ...]) -> list[Quota]:
    quotas = []
    for allowance in allowances:
        name = allowance_name(allowance)
        quota = state.allowances.get(name) or state.allowances.setdefault(name, Quota(name, allowance.kind))
        quota.max, quota.max_applications = allowance.max, allowance.max_applications
        quotas.append(quota)
    return quotas


def allowances_changed(state: State, event: AllowancesChanged) -> None:
    app = state.submissions[event.submission]
    assert app.leaf
    old, new = app.quotas[len(app.leaf.lineage) :], _open_allowances(state, event.allowances)
    claimed = [ask.size for ask in (*app.asks.values(), *app.groups) for _ in ask.claims]
    for quotas, times in ((old, -1), (new, 1)):
        for member in app.members.values():
            charge(quotas, member, times)
        for quota in quotas:
            quota.running_apps += app.running * times
            for size in claimed:
                add(quota.claimed, size, times)
    for quota in new:
        quota.live_apps += 1
    leave_quotas(state, old)
    app.quotas, app.allowances = (*app.leaf.lineage, *new), event.allowances
    state.changes.configuration = True


def app_state_changed(state: State, event: AppStateChanged) -> None:
    app = state.submissions[event.submission]
    app.state = event.state
    state.timers.set((TimerKind.APP_STATE, app.submission), event.deadline)
    if event.state is AppState.ACCEPTED:
        app.placements = 0
    if AppState.ACCEPTED in (event.state, event.previous):
        state.changes.touch_asks(app)
    if app.leaf:
        if event.state is AppState.STARTING:
            app.leaf.starting[app.submission] = app
        else:
            app.leaf.starting.pop(app.submission, None)
    recount_app(state, app)
    if app.ended:
        state.timers.set((TimerKind.GANG, app.submission), None)
        _give_up_turn(state, app)
        forget_if_over(state, app)


def gang_turn_taken(state: State, event: GangTurnTaken) -> None:
    app = state.turns[event.submission] = state.submissions[event.submission]
    _touch_gang(state, app)


def gang_phase_changed(state: State, event: GangPhaseChanged) -> None:
    app = state.submissions[event.submission]
    assert app.gang
    app.gang.phase, app.gang.restarts, app.gang.begun = event.phase, event.restarts, False
    if event.phase is not GangPhase.COMPLETE:
        state.timers.set((TimerKind.GANG, app.submission), None)
    _give_up_turn(state, app)
    for ask in app.asks.values():
        recount_ready(state, ask)
    state.changes.touch_asks(app)
    recount_app(state, app)


def _give_up_turn(state: State, app: App) -> None:
    if state.turns.pop(app.submission, None):
        _touch_gang(state, app)


def _touch_gang(state: State, app: App) -> None:
    changes = state.changes
    changes.gathering = True
    changes.apps[app] = None
    changes.touch_asks(app)
    for member in app.members.values():  # Others may wait for a complete gang's room, but not for a gathering one's.
        changes.nodes[member.node] = True
