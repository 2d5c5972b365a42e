"""Things with sizes, found by how much of one type they need."""

from typing import Generic, TypeVar

from sortedcontainers import SortedList

from muster.model.quantities import Amounts

Item = TypeVar("Item")


class ByAmount(Generic[Item]):
    def __init__(self) -> None:
        self.items: dict[Item, tuple[int, Amounts]] = {}
        self._sorted: dict[str, SortedList[tuple[int, int, Item]]] = {}
        self._tickets = 0

    def add(self, item: Item, size: Amounts) -> None:
        if item not in self.items:
            self._tickets += 1
            self.items[item] = (self._tickets, size)
            for resource, amount in size.items():
                if resource not in self._sorted:
                    self._sorted[resource] = SortedList()
                self._sorted[resource].add((amount, self._tickets, item))

    def discard(self, item: Item) -> None:
        ticket, size = self.items.pop(item, (0, {}))
        for resource, amount in size.items():
            self._sorted[resource].remove((amount, ticket, item))

    def above(self, resource: str, low: int, up_to: int | None = None) -> list[Item]:
        entries = self._sorted.get(resource)
        if not entries:
            return []
        start = entries.bisect_left((low + 1,))  # type: ignore[arg-type]
        stop = None if up_to is None else entries.bisect_left((up_to + 1,))  # type: ignore[arg-type]
        return [item for _, _, item in entries.islice(start, stop)]
