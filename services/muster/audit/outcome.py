"""The outcome of a log: every application ever submitted, the queues and nodes as they stand, and a summary."""

from typing import Any

from muster.audit.summary import Summary
from muster.core.entities import App, Queue
from muster.core.state import State
from muster.model.details import MemberCounts
from muster.model.events import AppStateChanged, Entry
from muster.model.explain import explain
from muster.model.quantities import Amounts, add, outcome_amounts


class Outcome:
    """The state forgets an ended application, so its last word is kept here."""

    def __init__(self) -> None:
        self._latest: dict[str, AppStateChanged] = {}
        self._summary = Summary()

    def observe(self, entry: Entry) -> None:
        if type(entry.event) is AppStateChanged:
            self._latest[entry.event.app] = entry.event
        self._summary.observe(entry)

    def render(self, state: State, until: int | None = None) -> dict[str, Any]:
        pending = _pending_by_queue(state)
        return {
            "apps": {name: _app(state, change, state.apps.get(name)) for name, change in self._latest.items()},
            "queues": {
                path: {
                    "allocated": outcome_amounts(queue.allocated),
                    "pending": outcome_amounts(pending.get(queue, {})),
                    "guaranteed": outcome_amounts(queue.spec.guaranteed),
                    "max": outcome_amounts(queue.max, keep_zeros=True),
                }
                for path, queue in sorted(state.queues.items())
            },
            "nodes": {
                name: {
                    "allocated": outcome_amounts(node.allocated),
                    "capacity": outcome_amounts(node.capacity),
                    "cordoned": node.cordoned,
                }
                for name, node in sorted(state.nodes.items())
            },
            "summary": self._summary.render(state.time if until is None else until),
        }


def _app(state: State, change: AppStateChanged, live: App | None) -> dict[str, Any]:
    counts = live.counts if live else MemberCounts(preempted=change.members.preempted)
    asks = (*live.groups, *live.asks.values()) if live else ()
    return {
        "state": str(change.state),
        "queue": change.queue,
        "user": change.user,
        "allocated": counts.allocated,
        "pending": counts.pending,
        "placeholders": counts.placeholders,
        "preempted": counts.preempted,
        "result": change.result and str(change.result),
        "waiting": {
            ask.spec.ask + (" (placeholders)" if ask.spec.placeholder else ""): explain(state.lines[ask.line].reason)
            for ask in asks
            if ask.line is not None
        },
    }


def _pending_by_queue(state: State) -> dict[Queue, Amounts]:
    pending: dict[Queue, Amounts] = {}
    for ask in state.asks.values():
        if ask.pending and not ask.spec.placeholder:
            for queue in ask.leaf.lineage:
                add(pending.setdefault(queue, {}), ask.size, ask.pending)
    return pending
