"""A job's output, fetched from all its members and attempts: as it stands, or until the job has ended."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass

from muster.cli.member_output import MemberOutput
from muster.cli.options import note, warn
from muster.client.asynchronous import AsyncClient
from muster.client.errors import RequestRefused, Unavailable
from muster.client.records import Allocation, App, Ask, LogChunk
from muster.model.base import MusterError, shorten
from muster.model.refusals import RefusalCode
from muster.model.states import ENDED_STATES

READS_AT_ONCE = 8
READS_PER_LOOK = 16
"""Of one member, so that a flood from it does not keep the others from being shown."""
LONG_PIECE_BYTES = 64 * 1024
# It looks often while things happen, and seldom once they have stopped.
SHORTEST_NAP = 0.03
LONGEST_NAP = 1.0
SILENT_NODE_SECONDS = 10.0
"""A node that did not answer is left alone this long, so that it does not hold up the others' output."""


@dataclass(frozen=True)
class Selection:
    ask: str | None = None
    index: int | None = None
    attempt: int | None = None

    def includes(self, member: Allocation) -> bool:
        pairs = ((self.ask, member.ask), (self.index, member.index), (self.attempt, member.attempt))
        return all(wanted in (None, found) for wanted, found in pairs)

    def asks_among(self, asks: list[Ask]) -> list[Ask]:
        real = [ask for ask in asks if not ask.placeholder]
        named = [ask for ask in real if self.ask in (None, ask.ask)]
        if self.ask is not None and not named:
            raise MusterError(f"it has no ask {self.ask!r}, only {shorten(', '.join(ask.ask for ask in real), 200)}")
        if self.index is not None and all(ask.count <= self.index for ask in named):
            raise MusterError(f"it has no member {self.index}: they are numbered from 0")
        return named


@dataclass
class _Stream:
    member: Allocation
    output: MemberOutput
    offset: int = 0
    ended: bool = False
    rests_until: float = 0.0

    @property
    def title(self) -> str:
        return f"{self.member.ask}[{self.member.index}]"

    def take(self, chunk: LogChunk) -> None:
        if dropped := chunk.next_offset - len(chunk.data) - self.offset:
            warn(f"{dropped:,} bytes from {self.title} are missing: its node keeps only so much")
        self.output.write(chunk.data)
        self.offset, self.ended = chunk.next_offset, chunk.ended
        if self.ended:
            self.output.end()


class _Members:
    """Opens a stream for each allocation, once."""

    def __init__(self, client: AsyncClient, submission: int, selection: Selection) -> None:
        self._client = client
        self._submission = submission
        self._selection = selection
        self._last: int | None = None

    async def new_streams(self) -> list[_Stream]:
        placed = await self._client.allocations(submission=self._submission, after=self._last)
        members = [member for member in placed if self._selection.includes(member)]
        asks = self._selection.asks_among(await self._client.asks(self._submission)) if members else []
        self._last = placed[-1].placement if placed else self._last
        attempts = Counter((member.ask, member.index) for member in members)
        return [
            _Stream(member, MemberOutput(self._label(member, asks, attempts[member.ask, member.index])))
            for member in members
        ]

    def _label(self, member: Allocation, asks: list[Ask], attempts: int) -> str | None:
        """Only what tells it from the others."""
        has_peers = self._selection.index is None and any(ask.ask == member.ask and ask.count > 1 for ask in asks)
        has_retried = self._selection.attempt is None and (member.attempt > 0 or attempts > 1)
        parts = (
            (member.ask, len(asks) > 1),
            (str(member.index), has_peers),
            (f"attempt {member.attempt}", has_retried),
        )
        return " ".join(words for words, needed in parts if needed) or None


async def show(client: AsyncClient, app: App, selection: Selection) -> bool:
    """What has been written so far, one member after another. False if some of it could not be fetched."""
    streams = await _Members(client, app.submission, selection).new_streams()
    if not streams:
        note(f"{app.app} is {app.state}, and no such member has been placed. {' '.join(app.waiting.values())}".strip())
    whole = True
    for stream in streams:
        try:
            while not stream.ended and (chunk := await client.logs(stream.member.placement, stream.offset)).data:
                stream.take(chunk)
        except (Unavailable, RequestRefused) as error:
            if isinstance(error, RequestRefused) and error.code != "gone":
                raise
            warn(f"the output of {stream.title} cannot be had: {error}")
            whole = False
        stream.output.end()
    return whole


async def follow(client: AsyncClient, submission: int, selection: Selection) -> App:
    """Until the application has ended, its members have stopped, and all that they wrote is shown."""
    follower = _Follower(client, submission, selection)
    last_news, in_touch = time.monotonic(), True
    while True:
        began = time.monotonic()
        try:
            app, has_news = await follower.look()
        except Unavailable as error:
            if in_touch:
                warn(f"{error}. The job is not affected; trying again")
            in_touch = False
            await asyncio.sleep(LONGEST_NAP)
            continue
        if app.state in ENDED_STATES and not app.allocated and not follower.streams:
            return app
        now = time.monotonic()
        last_news, in_touch = now if has_news else last_news, True
        if not follower.is_behind:
            # Resting as long as the look took leaves a busy gateway time for its other work.
            await asyncio.sleep(min(max((now - last_news) / 10, now - began, SHORTEST_NAP), LONGEST_NAP))


class _Follower:
    def __init__(self, client: AsyncClient, submission: int, selection: Selection) -> None:
        self._client = client
        self._submission = submission
        self._members = _Members(client, submission, selection)
        self._app: App | None = None
        self._has_logs = True
        self.streams: list[_Stream] = []
        self.is_behind = False
        """The last look left output unread."""

    async def look(self) -> tuple[App, bool]:
        """The application is read first, so that if it has ended, no allocation is missed."""
        before, app = self._app, await self._client.app(self._submission)
        self._app = app
        for ask, why in app.waiting.items():
            if before is None or before.waiting.get(ask) != why:
                note(f"Waiting ({ask}): {why}")
        if self._has_logs:
            self.streams += await self._members.new_streams()
        due = [stream for stream in self.streams if stream.rests_until <= time.monotonic()]
        offsets = [stream.offset for stream in due]
        behind = due
        for _ in range(READS_PER_LOOK):
            behind = await self._read(behind)
        self.is_behind = bool(behind)
        self.streams = [stream for stream in self.streams if not stream.ended]
        return app, app != before or offsets != [stream.offset for stream in due]

    async def _read(self, due: list[_Stream]) -> list[_Stream]:
        """One piece of each. It returns those that are likely to have more already."""
        behind = []
        for start in range(0, len(due), READS_AT_ONCE):
            batch = due[start : start + READS_AT_ONCE]
            reads = (self._client.logs(stream.member.placement, stream.offset) for stream in batch)
            for stream, result in zip(batch, await asyncio.gather(*reads, return_exceptions=True), strict=True):
                if isinstance(result, LogChunk):
                    stream.take(result)
                    if len(result.data) >= LONG_PIECE_BYTES and not result.ended:
                        behind.append(stream)
                else:
                    self._bear(stream, result)
        return behind

    def _bear(self, stream: _Stream, error: BaseException) -> None:
        """Output that cannot be had is no reason to miss the job's end."""
        if isinstance(error, Unavailable):
            if not stream.rests_until:
                warn(f"the output of {stream.title} is held up: {error}")
            stream.rests_until = time.monotonic() + SILENT_NODE_SECONDS
            return
        if not isinstance(error, RequestRefused) or error.code not in ("gone", RefusalCode.UNSUPPORTED):
            raise error
        if self._has_logs:
            warn(f"the output of {stream.title} cannot be had: {error}")
        self._has_logs = error.code == "gone"
        stream.take(LogChunk(data=b"", next_offset=stream.offset, ended=True))
