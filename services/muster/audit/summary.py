"""A log in a few figures."""

from collections.abc import Callable
from typing import Any

from muster.audit.integral import Integral
from muster.audit.waits import JobRecord, makespan, waiting_figures, widest_figures
from muster.model import events
from muster.model.events import Entry
from muster.model.quantities import GPU, VCORE, Amounts, add
from muster.model.states import AppState


class Summary:
    def __init__(self) -> None:
        self.jobs: list[JobRecord] = []
        self._live: dict[int, JobRecord] = {}
        self._placements = self._refused = self._running = 0
        self._nodes: dict[str, Amounts] = {}
        self._capacity, self._used = Integral(), Integral()
        self._offered_before: Amounts | None = None
        """The integral of capacity at the first submission."""
        self._offered_at_last_release: Amounts | int = 0
        self._observers: dict[type, Callable[[int, Any], None]] = {
            events.InputAnswered: self._answered,
            events.AppSubmitted: self._submitted,
            events.AppStateChanged: self._changed,
            events.AskAdded: self._asked,
            events.MembersPlaced: self._placed,
            events.MembersReleased: self._released,
            events.NodeAdded: self._node_sized,
            events.NodeUpdated: self._node_sized,
            events.NodeRemoved: self._node_removed,
        }

    def observe(self, entry: Entry) -> None:
        if observer := self._observers.get(type(entry.event)):
            observer(entry.time, entry.event)

    def render(self, now: int) -> dict[str, Any]:
        used = self._used.until(now)
        shares = {name: used.get(name, 0) / amount for name, amount in sorted(self.offered(now).items()) if amount > 0}
        return {
            **waiting_figures(self.jobs),
            **widest_figures(self.jobs),
            "makespan": makespan(self.jobs),
            "placements": self._placements,
            "refused": self._refused,
            "utilisation": shares.get(VCORE, max(shares.values(), default=None)),
            "utilisationByResource": shares,
        }

    def offered(self, now: int) -> Amounts:
        """Capacity times microseconds, from the first submission to the last release, or to now if work still runs."""
        offered = self._capacity.until(now) if self._running else dict(self._offered_until_last_release())
        add(offered, self._offered_before or {}, -1)
        return offered

    def _answered(self, time: int, event: events.InputAnswered) -> None:
        self._refused += event.refusal is not None and event.repeats is None

    def _submitted(self, time: int, event: events.AppSubmitted) -> None:
        job = self._live[event.submission] = JobRecord(event.app, event.user, event.queue, time)
        self.jobs.append(job)
        if self._offered_before is None:
            self._offered_before = self._capacity.until(time)

    def _changed(self, time: int, event: events.AppStateChanged) -> None:
        job = self._live[event.submission]
        job.ended = event.result is not None
        job.idle = job.ended or event.state is AppState.WAITING
        self._close_if_over(event.submission, job)

    def _asked(self, time: int, event: events.AskAdded) -> None:
        if not event.placeholder:
            job = self._live[event.submission]
            job.sizes[event.ask_id] = event.size
            job.width += (event.size.get(VCORE) or event.size.get(GPU, 0)) * event.count

    def _placed(self, time: int, event: events.MembersPlaced) -> None:
        if event.placeholder:
            return
        job, count = self._live[event.submission], len(event.members)
        if job.started is None:
            job.started = time
        job.placed += count
        self._placements += count
        self._running += count
        self._used.change(time, job.sizes[event.ask_id], count)

    def _released(self, time: int, event: events.MembersReleased) -> None:
        if event.placeholder:
            return
        job, count = self._live[event.submission], len(event.placements)
        job.placed -= count
        self._running -= count
        job.last_release = self._offered_at_last_release = time
        self._used.change(time, job.sizes[event.ask_id], -count)
        self._close_if_over(event.submission, job)

    def _close_if_over(self, submission: int, job: JobRecord) -> None:
        if job.ended and not job.placed:
            del self._live[submission]
            job.sizes.clear()

    def _node_sized(self, time: int, event: events.NodeAdded | events.NodeUpdated) -> None:
        self._resize(time, event.node, event.capacity)

    def _node_removed(self, time: int, event: events.NodeRemoved) -> None:
        self._resize(time, event.node, {})
        del self._nodes[event.node]

    def _resize(self, time: int, node: str, capacity: Amounts) -> None:
        self._offered_at_last_release = self._offered_until_last_release()
        self._capacity.change(time, self._nodes.get(node, {}), -1)
        self._capacity.change(time, capacity, 1)
        self._nodes[node] = capacity

    def _offered_until_last_release(self) -> Amounts:
        """Kept as a time until capacity next changes, which spares each release the sum."""
        known = self._offered_at_last_release
        return self._capacity.until(known) if isinstance(known, int) else known
