"""A workload: inputs on a timeline, whichever format they were read from."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec


class TimedInput(NamedTuple):
    at: int
    """Microseconds from the start."""
    payload: bytes
    """The input's JSON, without `at`. It may be no valid input: refusing it is the core's business."""

    @classmethod
    def of(cls, at: int, fields: Mapping[str, object]) -> "TimedInput":
        return cls(at, msgspec.json.encode(fields))


@dataclass
class Workload:
    inputs: list[TimedInput] = field(default_factory=list)
    """Sorted by time, with ties in the order of the file."""
    skipped: Counter[str] = field(default_factory=Counter)
    """Rows that gave no input, by reason."""
    warnings: list[str] = field(default_factory=list)
    """What the user should know of how the files were read."""
