"""Scenarios: JSON Lines, one input on each line, with `at` in seconds from the start."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated

import msgspec

from muster.model import limits
from muster.model.base import microseconds, shorten
from muster.simulator.readers.source import Source
from muster.simulator.trace import Reading, Trace
from muster.simulator.workload import TimedInput, seconds

_LINES_TO_RECOGNISE = 100
_LINES_TO_NAME = 20
_COMMENTS = (b"#", b"//")

# Values stay as they were written, so that the core judges what the user wrote.
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_SECONDS = msgspec.json.Decoder(Annotated[float, msgspec.Meta(ge=0, le=limits.SPAN_SECONDS)], strict=False)


class _BadLine(Exception):
    pass


def recognises(source: Source, reading: Reading) -> bool:
    lines = [line for _, line in islice(_lines(source.head), _LINES_TO_RECOGNISE)]
    return not lines or any(map(_is_input, lines))


def read(source: Source, reading: Reading, trace: Trace) -> None:
    """A line without a usable `at` takes the time of the line before it."""
    at = 0
    warnings = []
    for number, line in _lines(source.lines()):
        try:
            fields = _fields(line)
            if "at" in fields:
                at = _time(fields.pop("at"))
            elif at:
                warnings.append(f"{source.where(number)}: there is no 'at', so it takes the time of the line before")
            trace.inputs.append(TimedInput.of(at, fields))
        except _BadLine as error:
            warnings.append(f"{source.where(number)}: {error}, so it will be refused")
            trace.inputs.append(TimedInput(at, line))
    trace.warnings += warnings[:_LINES_TO_NAME]
    if len(warnings) > _LINES_TO_NAME:
        trace.warnings.append(f"{source.path}: {len(warnings) - _LINES_TO_NAME:,} more lines have such faults")


def scenario_line(input: TimedInput) -> bytes:
    """A line that was no input stays as it was written."""
    try:
        return msgspec.json.encode({"at": seconds(input.at), **_fields(input.payload)}) + b"\n"
    except _BadLine:
        return input.payload + b"\n"


def _lines(lines: Iterable[str]) -> Iterator[tuple[int, bytes]]:
    for number, text in enumerate(lines, start=1):
        # Files that were joined together have a byte order mark at each seam.
        line = text.lstrip("\N{BYTE ORDER MARK}").strip().encode(errors="surrogateescape")
        if line and not line.startswith(_COMMENTS):
            yield number, line


def _is_input(line: bytes) -> bool:
    try:
        return not {"type", "at"}.isdisjoint(_fields(line))
    except _BadLine:
        return False


def _fields(line: bytes) -> dict[str, msgspec.Raw]:
    try:
        return _FIELDS.decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _BadLine(f"this is no JSON object ({error})") from None


def _time(written: msgspec.Raw) -> int:
    try:
        return microseconds(_SECONDS.decode(written))
    except (msgspec.DecodeError, UnicodeError):
        shown = shorten(bytes(written).decode(errors="replace"))
        raise _BadLine(f"'at' is {shown}, not a number of seconds from 0 to 100 years") from None
