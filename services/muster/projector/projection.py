"""What each event means for the views. It shares no code with the engine's fold, so each is a check on the other."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection

from muster.model import events
from muster.model.details import Placed
from muster.model.events import Entry
from muster.model.quantities import GPU, add
from muster.model.reservations import ReservationState
from muster.model.states import ENDED_STATES, PREEMPTIONS, AllocationState, Fate, GangPhase
from muster.projector.cache import CACHED_ROWS, R, RowCache
from muster.projector.journal import TELLERS, Journal
from muster.projector.queues import QueueBooks
from muster.projector.writing import History, TableWriter
from muster.views import rows, tables
from muster.views.rows import AllocationRow, AskRow, KeepKind


class Projection:
    """After a failure its rows are ahead of the database, and it must be thrown away."""

    def __init__(self, cached_rows: int = CACHED_ROWS) -> None:
        self._caches: list[RowCache[Any]] = []
        self._writers: list[TableWriter] = []
        self._histories: list[History] = []
        queues = self._cache(tables.QUEUES, cached_rows)
        self._queues = QueueBooks(queues, self._writer(tables.QUEUE_USAGE), self._history(tables.QUEUE_DEFINITIONS))
        self._nodes = self._cache(tables.NODES, cached_rows, self._history(tables.NODE_USAGE))
        self._node_definitions = self._history(tables.NODE_DEFINITIONS)
        self._apps = self._cache(tables.APPS, cached_rows, self._history(tables.APP_HISTORY))
        self._app_states = self._writer(tables.APP_STATES)
        self._asks = self._cache(tables.ASKS, cached_rows, self._history(tables.ASK_HISTORY))
        self._allocations = self._cache(tables.ALLOCATIONS, cached_rows)
        self._lines = self._cache(tables.LINES, cached_rows)
        self._line_reasons = self._writer(tables.LINE_REASONS)
        self._line_stays = self._cache(tables.LINE_STAYS, cached_rows)
        self._reservations = self._cache(tables.RESERVATIONS, cached_rows, self._history(tables.RESERVATION_HISTORY))
        self._keeps = self._writer(tables.KEEPS)
        self._journal = Journal(queues, self._nodes, self._apps, self._allocations, self._reservations)
        self._seq = self._time = self._cause = 0

    def _cache(self, view: tables.View[R], capacity: int, history: History | None = None) -> RowCache[R]:
        self._caches.append(cache := RowCache(view, capacity, history))
        return cache

    def _writer(self, view: tables.View[Any]) -> TableWriter:
        self._writers.append(writer := TableWriter(view))
        return writer

    def _history(self, view: tables.View[Any]) -> History:
        self._histories.append(history := History(view))
        return history

    def write(self, connection: Connection, entries: Iterable[Entry]) -> None:
        for cache in self._caches:
            cache.connection = connection
        self._journal.begin(connection)
        journal = self._journal
        for entry in entries:
            seq, time, cause, event = entry.seq, entry.time, entry.cause, entry.event
            if (steps := _STEPS.get(type(event))) is None:
                continue
            if time != self._time:
                self._settle()
            self._seq, self._time, self._cause = seq, time, cause
            name, tell, apply = steps
            if tell:
                journal.event = seq, time, cause, name
                tell(journal, event)
            if apply:
                apply(self, event)
        self._settle()
        for cache in self._caches:
            cache.write()
        for writer in (*self._writers, *self._histories):
            writer.write(connection)
        self._journal.write(connection)

    def _settle(self) -> None:
        """A moment is over. If it goes on in the next batch, its rows are written again."""
        self._queues.settle(self._time)
        for history in self._histories:
            if history.touched:
                history.settle(self._time)

    # Queues and nodes

    def _queue_defined(self, event: events.QueueDefined) -> None:
        self._queues.define(event)

    def _queue_removed(self, event: events.QueueRemoved) -> None:
        self._queues.remove(event.queue, self._time)

    def _guarantee_changed(self, event: events.GuaranteeChanged) -> None:
        self._queues.set_guarantee(event.queue, event.guaranteed)

    def _node_added(self, event: events.NodeAdded) -> None:
        node = rows.NodeRow(
            node=event.node,
            capacity=event.capacity,
            allocated={},
            devices=[],
            attributes=event.attributes,
            address=event.address,
            cordoned=event.cordoned,
            added_at=self._time,
        )
        self._node_definitions.touched[event.node] = self._nodes.put(event.node, node)

    def _node_updated(self, event: events.NodeUpdated) -> None:
        node = self._redefine_node(event.node)
        node.capacity, node.attributes, node.responsive = event.capacity, event.attributes, event.responsive

    def _node_cordon_changed(self, event: events.NodeCordonChanged) -> None:
        if self._nodes.peek(event.node):
            self._redefine_node(event.node).cordoned = event.cordoned

    def _node_removed(self, event: events.NodeRemoved) -> None:
        self._redefine_node(event.node).removed_at = self._time

    def _redefine_node(self, name: str) -> rows.NodeRow:
        node = self._node_definitions.touched[name] = self._nodes.edit(name)
        return node

    # Reservations

    def _plan_resized(self, event: events.PlanResized) -> None:
        self._queues.resize_plan(event.queue, event.capacity)

    def _reservation_booked(self, event: events.ReservationBooked) -> None:
        before = self._reservations.find(event.reservation)
        active = before is not None and before.state is ReservationState.ACTIVE
        row = self._put_reservation(event, ReservationState.ACTIVE if active else ReservationState.ACCEPTED)
        row.definition, row.allocation = event.definition, event.allocation

    def _reservation_refused(self, event: events.ReservationRefused) -> None:
        self._put_reservation(event, ReservationState.REFUSED).reason = event.reason

    def _put_reservation(
        self, event: events.ReservationBooked | events.ReservationRefused, state: ReservationState
    ) -> rows.ReservationRow:
        row = rows.ReservationRow(
            reservation=event.reservation, queue=event.queue, owner=event.user, state=state, changed_at=self._time
        )
        return self._reservations.put(event.reservation, row)

    def _reservation_state_changed(self, event: events.ReservationStateChanged) -> None:
        row = self._reservations.edit(event.reservation)
        row.state, row.reason, row.changed_at = event.state, event.reason, self._time

    # Applications

    def _app_submitted(self, event: events.AppSubmitted) -> None:
        app = rows.AppRow(
            submission=event.submission,
            app=event.app,
            owner=event.user,
            owner_groups=event.groups,
            tags=event.tags,
            queue=event.queue,
            reservation=event.reservation,
            rejection=event.rejection,
            gang=event.gang,
            gang_phase=GangPhase.GATHERING if event.gang else None,
            allowances=event.allowances,
            submitted_at=self._time,
            changed_at=self._time,
        )
        self._apps.put(event.submission, app)

    def _app_moved(self, event: events.AppMoved) -> None:
        app = self._apps.edit(event.submission)
        if app.queue and app.queue != event.queue:
            for ask in self._asks.all_with("submission", event.submission):
                pending = 0 if ask.placeholder else ask.pending
                self._queues.count(app.queue, ask.size, allocated=-ask.allocated, pending=-pending)
                self._queues.count(event.queue, ask.size, allocated=ask.allocated, pending=pending)
        app.queue, app.reservation, app.moved_at = event.queue, event.reservation, self._time

    def _allowances_changed(self, event: events.AllowancesChanged) -> None:
        self._apps.edit(event.submission).allowances = event.allowances

    def _app_state_changed(self, event: events.AppStateChanged) -> None:
        app = self._apps.edit(event.submission)
        app.state, app.reason, app.changed_at = event.state, event.reason, self._time
        app.result, app.failure = event.result, event.failure
        if event.state in ENDED_STATES:
            app.ended_at = self._time
        self._app_states.add(
            event.submission, self._seq, self._time, self._cause, event.state, event.previous, event.reason
        )

    def _gang_phase_changed(self, event: events.GangPhaseChanged) -> None:
        app = self._apps.edit(event.submission)
        app.gang_phase, app.gang_restarts = event.phase, event.restarts

    # Asks

    def _ask_added(self, event: events.AskAdded) -> None:
        ask = AskRow(
            ask_id=event.ask_id,
            submission=event.submission,
            app=event.app,
            ask=event.ask,
            placeholder=event.placeholder,
            task_group=event.ask if event.placeholder else event.task_group,
            size=event.size,
            count=event.count,
            priority=event.priority,
            time_limit=event.time_limit,
            retries=event.retries,
            requeue=event.requeue,
            max_parallel=event.max_parallel,
            after_asks=event.after,
            grace_period=event.grace_period,
            launch=event.launch,
            added_at=self._time,
        )
        self._count(self._asks.put(event.ask_id, ask), pending=event.count)

    def _ask_restarted(self, event: events.AskRestarted) -> None:
        ask = self._asks.edit(event.ask_id)
        ask.succeeded = ask.failed = ask.cancelled = 0
        ask.cancel_reason = None
        self._count(ask, pending=ask.count - ask.pending)

    def _members_withdrawn(self, event: events.MembersWithdrawn) -> None:
        ask = self._asks.edit(event.ask_id)
        withdrawn = sum(indexes.stop - indexes.start for indexes in event.indexes)
        if withdrawn:
            ask.cancelled += withdrawn
            ask.cancel_reason = event.reason
            self._count(ask, pending=-withdrawn)

    def _count(self, ask: AskRow, *, pending: int = 0, allocated: int = 0) -> None:
        """Change the numbers of an ask's members, and with them its application's and its queues'."""
        ask.pending += pending
        ask.allocated += allocated
        if not ask.pending:
            self._leave_line(ask)
        app = self._apps.edit(ask.submission)
        if ask.placeholder:
            app.placeholders += allocated
        else:
            app.pending += pending
            app.allocated += allocated
        if app.queue:
            self._queues.count(app.queue, ask.size, allocated=allocated, pending=0 if ask.placeholder else pending)

    # Allocations

    def _members_placed(self, event: events.MembersPlaced) -> None:
        ask = self._asks.edit(event.ask_id)
        for member in event.members:
            allocation = self._allocations.put(member.placement, self._allocation(ask, member, event.ends_by))
            self._occupy_node(allocation, ask, +1)
        self._count(ask, pending=-len(event.members), allocated=len(event.members))

    def _allocation(self, ask: AskRow, member: Placed, ends_by: int | None) -> AllocationRow:
        return AllocationRow(
            placement=member.placement,
            submission=ask.submission,
            app=ask.app,
            ask_id=ask.ask_id,
            ask=ask.ask,
            member=member.index,
            attempt=member.attempt,
            placeholder=ask.placeholder,
            task_group=ask.task_group,
            replaces=member.replaces,
            node=member.node,
            devices=member.devices,
            placed_at=self._time,
            ends_by=ends_by,
        )

    def _members_started(self, event: events.MembersStarted) -> None:
        for allocation in map(self._allocations.edit, event.placements):
            allocation.state, allocation.started_at = AllocationState.RUNNING, self._time

    def _members_stopping(self, event: events.MembersStopping) -> None:
        for allocation in map(self._allocations.edit, event.placements):
            allocation.state, allocation.stopping_at = AllocationState.RELEASING, self._time
            allocation.reason, allocation.preemption = event.reason, event.preemption
        if event.reason in PREEMPTIONS and not event.placeholder:
            self._apps.edit(event.submission).preempted += len(event.placements)

    def _members_released(self, event: events.MembersReleased) -> None:
        ask = self._asks.edit(event.ask_id)
        for allocation in map(self._allocations.edit, event.placements):
            allocation.state, allocation.released_at = AllocationState.RELEASED, self._time
            allocation.reason, allocation.fate = event.reason, event.fate
            allocation.exit_code, allocation.exit_cause = event.exit_code, event.cause
            allocation.preemption = event.preemption or allocation.preemption
            self._occupy_node(allocation, ask, -1)
        released = len(event.placements)
        if event.fate is Fate.SUCCEEDED:
            ask.succeeded += released
        elif event.fate is Fate.FAILED:
            ask.failed += released
        self._count(ask, allocated=-released, pending=released if event.fate in (Fate.RETRIED, Fate.REQUEUED) else 0)

    def _occupy_node(self, allocation: AllocationRow, ask: AskRow, sign: int) -> None:
        node = self._nodes.edit(allocation.node)
        node.allocations += sign
        add(node.allocated, ask.size, sign)
        for device in allocation.devices:
            node.devices += [0] * (device + 1 - len(node.devices))
            node.devices[device] += sign * (ask.size[GPU] // len(allocation.devices))

    # Reasons to wait

    def _asks_waiting(self, event: events.AsksWaiting) -> None:
        line, reason = event.line, event.reason
        before = self._lines.peek(line)
        changed = before is None or (before.kind, before.blocker) != (reason.kind, reason.blocker)
        self._lines.put(line, rows.LineRow(line=line, kind=reason.kind, blocker=reason.blocker, reason=reason))
        self._line_reasons.add(line, reason.kind, reason.blocker, reason, self._seq, self._time, changed)
        for ask in map(self._asks.edit, event.joined):
            self._leave_line(ask)
            if ask.pending:
                ask.line, ask.joined_seq = line, self._seq
                stay = rows.LineStayRow(ask_id=ask.ask_id, joined_seq=self._seq, line=line, joined_at=self._time)
                self._line_stays.put((ask.ask_id, self._seq), stay)

    def _leave_line(self, ask: AskRow) -> None:
        if ask.joined_seq is not None:
            stay = self._line_stays.edit((ask.ask_id, ask.joined_seq))
            stay.left_seq, stay.left_at = self._seq, self._time
            ask.line = ask.joined_seq = None

    # Room that is kept for an ask

    def _node_reserved(self, event: events.NodeReserved) -> None:
        self._keep(event, event.keep, KeepKind.RESERVED, event.node)

    def _room_held(self, event: events.RoomHeld) -> None:
        self._keep(event, event.keep, KeepKind.HELD, event.quota, event.start_by)

    def _room_claimed(self, event: events.RoomClaimed) -> None:
        self._keep(event, event.keep, KeepKind.CLAIMED, event.node)

    def _keep_ended(self, event: events.KeepEnded) -> None:
        self._keep(event, event.keep, KeepKind.ENDED, None)

    def _keep(
        self, event: events.AskEvent, keep: int, kind: KeepKind, place: str | None, start_by: int | None = None
    ) -> None:
        self._keeps.add(event.submission, self._seq, self._time, keep, event.ask, kind, place, start_by)


_HANDLERS: dict[type[events.Event], Any] = {
    events.QueueDefined: Projection._queue_defined,
    events.QueueRemoved: Projection._queue_removed,
    events.GuaranteeChanged: Projection._guarantee_changed,
    events.PlanResized: Projection._plan_resized,
    events.ReservationBooked: Projection._reservation_booked,
    events.ReservationRefused: Projection._reservation_refused,
    events.ReservationStateChanged: Projection._reservation_state_changed,
    events.NodeAdded: Projection._node_added,
    events.NodeUpdated: Projection._node_updated,
    events.NodeCordonChanged: Projection._node_cordon_changed,
    events.NodeRemoved: Projection._node_removed,
    events.AppSubmitted: Projection._app_submitted,
    events.AppMoved: Projection._app_moved,
    events.AllowancesChanged: Projection._allowances_changed,
    events.AppStateChanged: Projection._app_state_changed,
    events.GangPhaseChanged: Projection._gang_phase_changed,
    events.AskAdded: Projection._ask_added,
    events.AskRestarted: Projection._ask_restarted,
    events.MembersWithdrawn: Projection._members_withdrawn,
    events.MembersPlaced: Projection._members_placed,
    events.MembersStarted: Projection._members_started,
    events.MembersStopping: Projection._members_stopping,
    events.MembersReleased: Projection._members_released,
    events.AsksWaiting: Projection._asks_waiting,
    events.NodeReserved: Projection._node_reserved,
    events.RoomHeld: Projection._room_held,
    events.RoomClaimed: Projection._room_claimed,
    events.KeepEnded: Projection._keep_ended,
}
_STEPS = {kind: (kind.__name__, TELLERS.get(kind), _HANDLERS.get(kind)) for kind in TELLERS | _HANDLERS}
"""The events that leave a trace. Timers and the ends of passes, a third of a log, leave none."""
