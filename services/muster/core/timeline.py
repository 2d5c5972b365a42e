"""Resources over time, kept as the points at which they change. No operation's cost depends on the length of time."""

from __future__ import annotations

import operator
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from itertools import accumulate, compress

from muster.model.quantities import Amounts
from muster.model.reservations import Interval

FOREVER = 2**62

Columns = dict[str, list[int]]


class Operator(StrEnum):
    ADD = "add"
    SUBTRACT = "subtract"
    SUBTRACT_NON_NEGATIVE = "subtractNonNegative"
    MIN = "min"
    MAX = "max"


class BelowZero(ArithmeticError):
    pass


_FUNCTIONS: dict[Operator, Callable[[int, int], int]] = {
    Operator.ADD: operator.add,
    Operator.SUBTRACT: operator.sub,
    Operator.SUBTRACT_NON_NEGATIVE: operator.sub,
    Operator.MIN: min,
    Operator.MAX: max,
}


@dataclass(frozen=True, slots=True)
class Timeline:
    """A value holds until the next point. Before the first it is undefined, and reads as zero.

    Each type is a column beside `times`, so that the loops over a long plan run inside `map` and not in Python.
    """

    times: list[int]
    columns: Columns

    @staticmethod
    def of(points: Iterable[tuple[int, Amounts]]) -> Timeline:
        by_time = dict(points)
        resources = sorted({resource for amounts in by_time.values() for resource in amounts})
        return _joined(list(by_time), {name: [each.get(name, 0) for each in by_time.values()] for name in resources})

    @staticmethod
    def total(intervals: Iterable[tuple[int, int, Amounts]]) -> Timeline:
        """The sum of (start, end, amounts), which may overlap and come in any order."""
        changes: defaultdict[str, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))
        for start, end, amounts in intervals:
            for resource, amount in amounts.items():
                changes[resource][start] += amount
                changes[resource][end] -= amount
        times = sorted({time for by_time in changes.values() for time in by_time})
        return _joined(times, {name: list(accumulate(map(changes[name].__getitem__, times))) for name in changes})

    def __len__(self) -> int:
        return len(self.times)

    def column(self, resource: str) -> list[int]:
        return self.columns.get(resource) or [0] * len(self)

    def at(self, time: int) -> Amounts:
        index = bisect_right(self.times, time) - 1
        return self._amounts(index) if index >= 0 else {}

    def _amounts(self, index: int) -> Amounts:
        return {name: column[index] for name, column in self.columns.items() if column[index]}

    def points(self) -> list[tuple[int, Amounts]]:
        return [(time, self._amounts(index)) for index, time in enumerate(self.times)]

    def intervals(self) -> tuple[Interval, ...]:
        """The stretches that hold anything, of a timeline that ends in zero."""
        stretches = zip(self.points(), self.times[1:], strict=False)
        return tuple(Interval(start=start, end=end, resources=held) for (start, held), end in stretches if held)

    def cut(self, start: int, end: int) -> Timeline:
        """The value at `start`, if there is one, and the changes before `end`."""
        first, last = max(0, bisect_right(self.times, start) - 1), bisect_left(self.times, end)
        if first >= last or start >= end:
            return EMPTY
        times = self.times[first:last]
        times[0] = max(times[0], start)
        return Timeline(times, {name: column[first:last] for name, column in self.columns.items()})

    def over(self, start: int, end: int) -> Timeline:
        """As `cut`, but defined from `start` on."""
        part = self.cut(start, end)
        if part.times[:1] == [start]:
            return part
        return Timeline([start, *part.times], {name: [0, *column] for name, column in part.columns.items()})

    def shifted(self, by: int) -> Timeline:
        return Timeline([time + by for time in self.times], self.columns)

    def mirrored(self, start: int, end: int) -> Timeline:
        """The part from `start` to `end`, running backwards from `-end` to `-start`."""
        part = self.over(start, end)
        times = [-end, *map(operator.neg, part.times[:0:-1])]
        return Timeline(times, {name: column[::-1] for name, column in part.columns.items()})

    def left_of(self, whole: Amounts) -> Timeline:
        """`whole` less this timeline, in the types of `whole`."""
        return Timeline(self.times, {name: [whole[name] - each for each in self.column(name)] for name in whole})

    def changed(self, how: Operator, by: Timeline) -> Timeline:
        """Add or subtract a timeline that ends in zero. Only the points that it spans are computed afresh."""
        if not by:
            return self
        first = max(0, bisect_left(self.times, by.times[0]) - 1)
        last = bisect_right(self.times, by.times[-1]) + 1
        part = Timeline(self.times[first:last], {name: column[first:last] for name, column in self.columns.items()})
        part = merge(part, by, how)
        if not first and not part._amounts(0):  # Or every booking that has ended would leave a point behind.
            part = Timeline(part.times[1:], {name: column[1:] for name, column in part.columns.items()})
        columns = {name: self.column(name).copy() for name in part.columns}
        for name, column in columns.items():
            column[first:last] = part.columns[name]
        return Timeline([*self.times[:first], *part.times, *self.times[last:]], columns)

    def _sampled(self, times: list[int], resources: Iterable[str]) -> Columns:
        """Its values at `times`, which include all its own."""
        if len(times) == len(self):
            return {name: self.column(name) for name in resources}
        passed = list(accumulate(map(set(self.times).__contains__, times)))
        return {name: list(map([0, *self.column(name)].__getitem__, passed)) for name in resources}


EMPTY = Timeline([], {})


def merge(a: Timeline, b: Timeline, how: Operator, start: int = -FOREVER, end: int = FOREVER) -> Timeline:
    """Type by type, cut to the range, with equal neighbours joined. Where one side is undefined, `MIN` and `MAX`
    give the other. `SUBTRACT_NON_NEGATIVE` raises `BelowZero`."""
    a, b = a.cut(start, end), b.cut(start, end)
    if not b or (not a and how in (Operator.ADD, Operator.MIN, Operator.MAX)):
        merged = a or b
        times, columns = merged.times, merged.columns
    else:
        times = list(dict.fromkeys(sorted(a.times + b.times)))  # Two sorted runs are merged in one pass.
        resources = sorted(a.columns.keys() | b.columns.keys())
        left, right = a._sampled(times, resources), b._sampled(times, resources)
        columns = {name: list(map(_FUNCTIONS[how], left[name], right[name])) for name in resources}
        if how in (Operator.MIN, Operator.MAX):
            alone = bisect_left(times, max(a.times[0], b.times[0]))
            for name, column in columns.items():
                column[:alone] = (left if a.times[0] < b.times[0] else right)[name][:alone]
    if how is Operator.SUBTRACT_NON_NEGATIVE and any(min(column, default=0) < 0 for column in columns.values()):
        raise BelowZero
    return _joined(times, columns)


def _joined(times: list[int], columns: Columns) -> Timeline:
    rows = list(zip(*columns.values(), strict=True))
    differs = [True, *map(operator.ne, rows, rows[1:])]
    kept = {name: list(compress(column, differs)) for name, column in sorted(columns.items())}
    return Timeline(list(compress(times, differs)), kept)
