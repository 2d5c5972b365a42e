"""The real core, driven in simulated time."""

from collections.abc import Iterable, Iterator
from typing import Any

from muster.audit.outcome import Outcome
from muster.core.scheduler import Scheduler
from muster.core.state import State
from muster.model.events import Entry
from muster.model.inputs import Input
from muster.model.parsing import encode_json, parse_json
from muster.model.refusals import BadInput, Delivery
from muster.model.topics import SIMULATION
from muster.simulator.nodes import SimulatedNodes
from muster.simulator.workload import TimedInput

_BATCH = 2_000


class Simulation:
    """At each instant: finishes, then inputs, then timers, then a pass. Nodes confirm before anything else happens."""

    def __init__(
        self,
        inputs: Iterable[TimedInput],
        pool: str = "default",
        *,
        scheduler: Scheduler | None = None,
        reports: bool = True,
    ) -> None:
        """Without `reports`, the nodes say nothing but what `inputs` holds."""
        self.scheduler = scheduler or Scheduler(State(), pool)
        self._reports = reports
        self._inputs = iter(inputs)
        self._next_input = next(self._inputs, None)
        self._nodes = SimulatedNodes()
        self._outcome = Outcome()
        self._batch: list[Entry] = []
        self._offset = 0
        self._until: int | None = None

    def run(self, until: int | None = None) -> Iterator[list[Entry]]:
        """Everything up to and at `until`, or until nothing more can happen. It can be called again to go on."""
        self._until = until
        if not self.scheduler.state.seq:
            self.scheduler.start(0)
        while (now := self._next_time()) is not None and (until is None or now <= until):
            self._report(now)
            while self._next_input and self._next_input.at <= now:
                self._deliver(now, self._next_input.payload, parse_json(self._next_input.payload))
                self._next_input = next(self._inputs, None)
                self._report(now)
                if len(self._batch) >= _BATCH:
                    yield self._take_batch()
            self.scheduler.fire_timers(now)
            self._report(now)
            self.scheduler.schedule(now)
            self._collect()
            if len(self._batch) >= _BATCH:
                yield self._take_batch()
        self._collect()
        if self._batch:
            yield self._take_batch()

    def outcome(self) -> dict[str, Any]:
        return self._outcome.render(self.scheduler.state, self._until)

    def _next_time(self) -> int | None:
        times = (self._next_input.at if self._next_input else None, self._nodes.next_time())
        return min((time for time in (*times, self.scheduler.next_deadline()) if time is not None), default=None)

    def _report(self, now: int) -> None:
        self._collect()
        while (due := self._nodes.next_time()) is not None and due <= now:
            for report in self._nodes.due(now):
                self._deliver(now, encode_json(report), report)
            self._collect()

    def _deliver(self, now: int, payload: bytes, input: Input | BadInput) -> None:
        self.scheduler.answer(now, Delivery(SIMULATION, self._offset, now, payload, input))
        self._offset += 1

    def _collect(self) -> None:
        entries = self.scheduler.take()
        for entry in entries:
            if self._reports:
                self._nodes.observe(entry)
            self._outcome.observe(entry)
        self._batch += entries

    def _take_batch(self) -> list[Entry]:
        batch, self._batch = self._batch, []
        return batch
