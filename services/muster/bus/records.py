"""The records on the engine's topics that are not events themselves."""

from typing import Annotated

from muster.model.base import Record, doc
from muster.model.details import Failure, MemberCounts
from muster.model.events import Leaf, Tags, User
from muster.model.refusals import Refusal
from muster.model.states import AppResult, AppState


class Envelope(Record, frozen=True, kw_only=True):
    """A record of the events topic: one event in its place in the log."""

    seq: Annotated[int, doc("The event's sequence number, from 1 and without gaps.")]
    time: Annotated[int, doc("When it was decided, in Unix microseconds. It never goes back.")]
    cause: Annotated[int, doc("The sequence number of the input, timer or pass behind it.")]
    last: Annotated[bool, doc("It ends its transaction. Apply nothing of a transaction before its last record.")]
    previous: Annotated[bytes, doc("The SHA-256 of the record stored before this one; 32 zero bytes in the first.")]
    event: Annotated[bytes, doc("The event, single-object encoded with its own schema.")]


class AppStateRecord(Record, frozen=True, kw_only=True):
    """A record of the app-states topic: one change of an application's state. Its key is the application's name."""

    app: Annotated[str, doc("The application's name.")]
    submission: Annotated[int, doc("The sequence number of its app.submit, which tells namesakes apart.")]
    seq: Annotated[int, doc("The sequence number of this change. A record that is published again keeps it.")]
    time: Annotated[int, doc("When it changed, in Unix microseconds.")]
    state: Annotated[AppState, doc("The new state.")]
    previous: Annotated[AppState | None, doc("The state before; null on submission.")]
    reason: Annotated[str, doc("Why it changed.")]
    user: User
    queue: Leaf
    tags: Tags
    members: Annotated[MemberCounts, doc("Its members at this moment.")]
    result: Annotated[AppResult | None, doc("Set once it has ended.")]
    failure: Annotated[Failure | None, doc("The first member that failed, if the result is failed.")]


class AnswerRecord(Record, frozen=True, kw_only=True):
    """A record of the answers topic: what became of an input that carried an id. Its key is that id."""

    id: Annotated[str, doc("The id that the input carried.")]
    seq: Annotated[int, doc("The sequence number of this answer in the log.")]
    time: Annotated[int, doc("When it was answered, in Unix microseconds.")]
    topic: Annotated[str, doc("The input topic that held it: admin, nodes or asks.")]
    offset: Annotated[int, doc("Its offset there.")]
    type: Annotated[str | None, doc("Its type, if that could be read.")]
    accepted: Annotated[bool, doc("False if it was refused and changed nothing.")]
    refusal: Annotated[Refusal | None, doc("Why it was refused.")]
    rejection: Annotated[str | None, doc("For an accepted app.submit: why the application is Rejected.")]
    repeats: Annotated[int | None, doc("The sequence number of the answer that it gets again, for the same id.")]
