"""The real core, driven in simulated time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from muster.audit.outcome import Outcome
from muster.core.scheduler import Scheduler
from muster.core.state import State
from muster.model.events import Entry
from muster.model.inputs import Input
from muster.model.parsing import encode_json, parse_json
from muster.model.refusals import BadInput, Delivery
from muster.model.topics import SIMULATION
from muster.simulator.masters import Masters
from muster.simulator.nodes import SimulatedNodes
from muster.simulator.referee import Referee
from muster.simulator.submissions import STANDSTILL
from muster.simulator.workload import TimedInput

_BATCH = 2_000


class Actor(Protocol):
    """Stands in for a part of the world: it follows the log, and sends inputs of its own."""

    def observe(self, entry: Entry) -> None: ...

    def next_time(self) -> int | None: ...

    def due(self, now: int) -> list[Input]: ...


class Simulation:
    """At each instant: finishes, then inputs, then timers, then a pass. Actors react before anything else happens."""

    def __init__(
        self,
        inputs: Iterable[TimedInput],
        pool: str = "default",
        *,
        scheduler: Scheduler | None = None,
        reports: bool = True,
        masters: Masters | None = None,
        referee: Referee | None = None,
    ) -> None:
        """Without `reports`, the nodes say nothing but what `inputs` holds."""
        self.scheduler = scheduler or Scheduler(State(), pool)
        self._inputs = iter(inputs)
        self._next_input = next(self._inputs, None)
        self._referee = referee
        actors = (SimulatedNodes() if reports else None, masters, referee)
        self._actors: Sequence[Actor] = [actor for actor in actors if actor]
        self._outcome = Outcome()
        self._observers = [self._outcome.observe, *(actor.observe for actor in self._actors)]
        self._batch: list[Entry] = []
        self._offset = 0
        self._until: int | None = None

    def run(self, until: int | None = None) -> Iterator[list[Entry]]:
        """Everything up to and at `until`, or until nothing more can happen. It can be called again to go on."""
        self._until = until
        if not self.scheduler.state.seq:
            self.scheduler.start(0)
        while (now := self._next_time()) is not None and (until is None or now <= until):
            self._react(now)
            while self._next_input and self._next_input.at <= now:
                self._deliver(now, self._next_input.payload, parse_json(self._next_input.payload))
                self._next_input = next(self._inputs, None)
                self._react(now)
                if len(self._batch) >= _BATCH:
                    yield self._take_batch()
            self.scheduler.fire_timers(now)
            self._react(now)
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
        times = [time for actor in self._actors if (time := actor.next_time()) is not None]
        if self._next_input:
            times.append(self._next_input.at)
        if not times and self._until is None and self.scheduler.only_recurs:
            return None
        deadline, now = self.scheduler.next_deadline(), self.scheduler.state.time
        if deadline is None:
            return min(times, default=None)
        if self._referee and not times and deadline - now > STANDSTILL:
            return now if self._referee.break_standstill() else None
        return min(deadline, *times) if times else deadline

    def _react(self, now: int) -> None:
        """Each actor sees the answers to an earlier one's inputs before it sends its own."""
        self._collect()
        while actor := self._first_due(now):
            for input in actor.due(now):
                self._deliver(now, encode_json(input), input)
            self._collect()

    def _first_due(self, now: int) -> Actor | None:
        for actor in self._actors:
            if (time := actor.next_time()) is not None and time <= now:
                return actor
        return None

    def _deliver(self, now: int, payload: bytes, input: Input | BadInput) -> None:
        self.scheduler.answer(now, Delivery(SIMULATION, self._offset, now, payload, input))
        self._offset += 1

    def _collect(self) -> None:
        if entries := self.scheduler.take():
            for observe in self._observers:
                for entry in entries:
                    observe(entry)
            self._batch += entries

    def _take_batch(self) -> list[Entry]:
        batch, self._batch = self._batch, []
        return batch
