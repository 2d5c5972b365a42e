"""A log in a few figures. A job is an application, and it runs from its first real placement to its last release."""

import math
from dataclasses import dataclass, field
from typing import Any

from muster.model import events
from muster.model.base import SECOND
from muster.model.events import Entry
from muster.model.quantities import VCORE, Amounts, add
from muster.model.states import AppState

_SLOWDOWN_FLOOR = 10 * SECOND


@dataclass(slots=True)
class _Job:
    submitted: int
    sizes: dict[int, Amounts] = field(default_factory=dict)
    started: int | None = None
    placed: int = 0
    last_release: int = 0
    idle: bool = False
    ended: bool = False


class _Integral:
    """Amounts times microseconds."""

    def __init__(self) -> None:
        self._level: Amounts = {}
        self._moments: Amounts = {}

    def change(self, time: int, amounts: Amounts, times: int) -> None:
        add(self._level, amounts, times)
        add(self._moments, amounts, times * time)

    def until(self, time: int) -> Amounts:
        total: Amounts = {}
        add(total, self._level, time)
        add(total, self._moments, -1)
        return total


class Summary:
    def __init__(self) -> None:
        self._live: dict[int, _Job] = {}
        self._slowdowns: list[float] = []
        self._jobs = self._placements = self._refused = self._started = self._waited = self._running = 0
        self._nodes: dict[str, Amounts] = {}
        self._capacity, self._used = _Integral(), _Integral()
        self._offered_before: Amounts | None = None
        """The integral of capacity at the first submission."""
        self._offered_at_last_release: Amounts | int = 0

    def observe(self, entry: Entry) -> None:
        time, event = entry.time, entry.event
        match event:
            case events.MembersPlaced(placeholder=False):
                self._placed(time, event)
            case events.InputAnswered():
                self._refused += event.refusal is not None and event.repeats is None
            case events.AppStateChanged():
                job = self._live[event.submission]
                job.ended = event.result is not None
                job.idle = job.ended or event.state is AppState.WAITING
                self._close_if_over(event.submission)
            case events.MembersReleased(placeholder=False):
                self._released(time, event)
            case events.AskAdded():
                self._live[event.submission].sizes[event.ask_id] = event.size
            case events.AppSubmitted():
                self._jobs += 1
                self._live[event.submission] = _Job(time)
                if self._offered_before is None:
                    self._offered_before = self._capacity.until(time)
            case events.NodeAdded() | events.NodeUpdated():
                self._resize(time, event.node, event.capacity)
            case events.NodeRemoved():
                self._resize(time, event.node, {})
                del self._nodes[event.node]

    def _placed(self, time: int, event: events.MembersPlaced) -> None:
        job, count = self._live[event.submission], len(event.members)
        if job.started is None:
            job.started = time
            self._started += 1
            self._waited += time - job.submitted
        job.placed += count
        self._placements += count
        self._running += count
        self._used.change(time, job.sizes[event.ask_id], count)

    def _released(self, time: int, event: events.MembersReleased) -> None:
        job, count = self._live[event.submission], len(event.placements)
        job.placed -= count
        self._running -= count
        job.last_release = self._offered_at_last_release = time
        self._used.change(time, job.sizes[event.ask_id], -count)
        self._close_if_over(event.submission)

    def _resize(self, time: int, node: str, capacity: Amounts) -> None:
        self._offered_at_last_release = self._offered_until_last_release()
        self._capacity.change(time, self._nodes.get(node, {}), -1)
        self._capacity.change(time, capacity, 1)
        self._nodes[node] = capacity

    def _offered_until_last_release(self) -> Amounts:
        """Kept as a time until capacity next changes, which spares each release the sum."""
        known = self._offered_at_last_release
        return self._capacity.until(known) if isinstance(known, int) else known

    def _close_if_over(self, submission: int) -> None:
        job = self._live[submission]
        if job.ended and not job.placed:
            del self._live[submission]
            self._slowdowns += _slowdown(job)

    def render(self, now: int) -> dict[str, Any]:
        slowdowns = self._slowdowns + [value for job in self._live.values() for value in _slowdown(job)]
        offered = self._capacity.until(now) if self._running else dict(self._offered_until_last_release())
        add(offered, self._offered_before or {}, -1)
        used = self._used.until(now)
        shares = {name: used.get(name, 0) / amount for name, amount in sorted(offered.items()) if amount > 0}
        return {
            "jobs": self._jobs,
            "finished": len(slowdowns),
            "placements": self._placements,
            "refused": self._refused,
            "meanWait": self._waited / self._started / SECOND if self._started else None,
            "meanBoundedSlowdown": math.fsum(slowdowns) / len(slowdowns) if slowdowns else None,
            "utilisation": shares.get(VCORE, max(shares.values(), default=None)),
            "utilisationByResource": shares,
        }


def _slowdown(job: _Job) -> list[float]:
    """One value for a job that has run and has nothing left to run; otherwise none."""
    if job.started is None or job.placed or not job.idle:
        return []
    return [max(1.0, (job.last_release - job.submitted) / max(job.last_release - job.started, _SLOWDOWN_FLOOR))]
