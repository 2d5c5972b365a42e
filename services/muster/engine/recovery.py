"""What an engine learns from the bus before it decides: the state, and what the last engine left unfinished."""

from contextlib import aclosing
from hashlib import sha256

from muster.bus.codec import decode_answer, decode_app_state
from muster.bus.interface import Bus, Stored
from muster.bus.log import LogError, LogScanner, Transaction
from muster.bus.reading import read_last, read_range
from muster.core.fold import apply
from muster.core.state import State
from muster.model.base import MusterError
from muster.model.events import AppEvent, AppStateChanged, EngineStarted, Entry, InputAnswered
from muster.model.topics import INPUT_TOPICS, Topic


class InputsLost(MusterError):
    def __init__(self, bus: Bus, topic: Topic, evidence: str) -> None:
        super().__init__(
            f"pool {bus.pool!r} stops, because inputs may be lost: its {topic} topic {evidence}. "
            "Restore the topic, or start a new pool"
        )


class Recovery:
    def __init__(self, bus: Bus) -> None:
        self.state = State()
        self.log = LogScanner()
        self.takeover: Entry | None = None
        """The latest EngineStarted."""
        self._bus = bus
        self._last_decided: list[Entry] = []
        self._last_answers: dict[str, InputAnswered] = {}

    async def catch_up(self) -> None:
        """Fold the log from the last whole transaction seen to its present end."""
        self.log = LogScanner(self.log.position)
        async with aclosing(self.log.scan(self._bus, follow=False)) as batches:
            async for transactions in batches:
                for transaction in transactions:
                    self._fold(transaction)

    async def check_inputs(self) -> None:
        """Each saved offset must still mean what it did."""
        for topic in INPUT_TOPICS:
            saved = self.state.offsets.get(topic, 0)
            first, end = await self._bus.bounds(topic)
            if saved < first:
                raise InputsLost(self._bus, topic, f"now begins at offset {first}, and was read only up to {saved}")
            if saved > end:
                raise InputsLost(self._bus, topic, f"now ends at offset {end}, and was read up to {saved}")
            if saved > first:
                # A topic that was recreated may have grown past the saved offset again.
                records = await read_range(self._bus, topic, saved - 1, saved)
                if not records or not _is_answer_to(self._last_answers[topic], records[0]):
                    raise InputsLost(self._bus, topic, f"no longer holds the input answered at offset {saved - 1}")

    async def unpublished(self) -> list[Entry]:
        """The entries whose outputs a takeover must carry, in order.

        A torn transaction left either a tail of events, whose applications get their present state again, or all
        its events and only some of its outputs.
        """
        entries = {entry.seq: entry for entry in self._states_touched_by_tail()}
        changes = [entry for entry in self._last_decided if isinstance(entry.event, AppStateChanged)]
        answers = [entry for entry in self._last_decided if _has_answer_record(entry)]
        for topic, due in ((Topic.APP_STATES, changes), (Topic.ANSWERS, answers)):
            entries.update((entry.seq, entry) for entry in await self._missing_from(topic, due))
        return [entries[seq] for seq in sorted(entries)]

    def _fold(self, transaction: Transaction) -> None:
        for entry in transaction.entries:
            try:
                apply(self.state, entry)
            except Exception as error:
                raise LogError(f"event {entry.seq} does not fit the events before it: {error!r}") from error
            if isinstance(entry.event, InputAnswered):
                self._last_answers[entry.event.topic] = entry.event
        if isinstance(transaction.entries[0].event, EngineStarted):
            self.takeover = transaction.entries[0]
        else:
            self._last_decided = transaction.entries

    def _states_touched_by_tail(self) -> list[Entry]:
        names = {entry.event.app for entry in self.log.tail if isinstance(entry.event, AppEvent)}
        return [self.state.apps[name].last_change for name in names if name in self.state.apps]

    async def _missing_from(self, topic: Topic, due: list[Entry]) -> list[Entry]:
        if not due:
            return []
        if last := await read_last(self._bus, topic):
            published = decode_answer(last.value).seq if topic is Topic.ANSWERS else decode_app_state(last.value).seq
            return [entry for entry in due if entry.seq > published]
        # A topic that has been emptied by retention is no sign that anything went unpublished.
        first, _ = await self._bus.bounds(topic)
        return [] if first else due


def _has_answer_record(entry: Entry) -> bool:
    return isinstance(entry.event, InputAnswered) and entry.event.id is not None


def _is_answer_to(answer: InputAnswered, record: Stored) -> bool:
    """Append times are not compared, because a topic that is restored from a backup gets new ones."""
    if answer.payload is not None:
        return answer.payload == record.value
    return answer.sha256 == sha256(record.value).digest()
