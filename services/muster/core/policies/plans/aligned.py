"""The low-cost aligned agent (YARN-4359): gangs go where the plan is emptiest, which keeps its load flat."""

import heapq
import operator

from muster.core.policies.plans.effort import ROUND
from muster.core.policies.plans.sharing import Integral
from muster.core.policies.plans.stage import Task, Waves, gangs_that_fit, points_in, weights
from muster.core.timeline import Timeline
from muster.model.quantities import Amounts


def place(task: Task, room: Timeline, load: Timeline, capacity: Amounts, smoothness: int) -> Waves | None:
    slots = (task.end - task.start) // task.duration
    if slots < 1:
        return None
    end = task.start + slots * task.duration
    room = room.over(task.start, end)
    fits = gangs_that_fit(room, task.gang)
    costs = _Costs(task, load.over(task.start, end), capacity)
    batch = max(1, task.gangs // slots // smoothness)
    cheapest = costs.of_runs(end)
    heapq.heapify(cheapest)
    waves: Waves = {}
    left = task.gangs
    while left and cheapest:
        task.effort.spend(ROUND)
        cost, start, run_end = heapq.heappop(cheapest)
        span = points_in(room.times, start, start + task.duration)
        spare = min(fits[span]) - waves.get(start, 0)
        if spare <= 0:  # The slots that follow are no better until the room changes.
            change = room.times[span.start + 1] if span.start + 1 < len(room) else end
            following = start + max(1, (change - start) // task.duration) * task.duration
        else:
            following, booked = start + task.duration, min(batch, left, spare)
            waves[start], left = waves.get(start, 0) + booked, left - booked
            if left and booked < spare:
                heapq.heappush(cheapest, (costs.of_slot(start, waves[start]), start, following))
        if following < run_end:
            heapq.heappush(cheapest, (cost, following, run_end))
    return None if left else waves


class _Costs:
    """A slot's cost is the area under the load's largest share of capacity."""

    def __init__(self, task: Task, load: Timeline, capacity: Amounts) -> None:
        self._task, self._times = task, load.times
        weight = weights(capacity)
        self._shares = [[amount * weight[name] for amount in load.column(name)] for name in weight]
        self._gang_shares = [task.gang.get(name, 0) * weight[name] for name in weight]

    def of_runs(self, end: int) -> list[tuple[int, int, int]]:
        """(cost, start, end) of runs of slots that cost the same. There are at most two for each point of the load."""
        origin, length = self._task.start, self._task.duration
        touched = {time - (time - origin) % length for time in self._times}
        edges = sorted({end, *touched, *(start + length for start in touched)})
        areas = list(map(Integral(self._times, _largest(self._shares)).up_to, edges))
        runs = zip(edges, edges[1:], map(operator.sub, areas[1:], areas), strict=False)
        return [(area * length // (stop - start), start, stop) for start, stop, area in runs]

    def of_slot(self, start: int, gangs: int) -> int:
        """With that many of the stage's gangs in it."""
        end = start + self._task.duration
        span = points_in(self._times, start, end)
        self._task.effort.spend(span.stop - span.start)
        added = [gangs * share for share in self._gang_shares]
        shares = [[each + more for each in column[span]] for column, more in zip(self._shares, added, strict=True)]
        edges = [start, *self._times[span][1:], end]
        return sum(map(operator.mul, _largest(shares), map(operator.sub, edges[1:], edges)))


def _largest(columns: list[list[int]]) -> list[int]:
    return list(map(max, *columns)) if len(columns) > 1 else columns[0]
