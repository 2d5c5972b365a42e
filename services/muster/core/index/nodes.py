"""The open nodes in the pool's order, and the search for one with room.

Each size remembers a cursor below which no node has room for it, and catches up with the nodes that have gained room
or moved down since. So a nearly full cluster costs no more to search than an empty one.
"""

import bisect
import math
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import NamedTuple

from muster.core.entities import Node
from muster.core.index.ranking import Journal, Rank, Ranking
from muster.core.policies.node_order import NodeOrder
from muster.core.policies.outlook import UNKNOWN, Outlook, Window, window
from muster.core.room import Room, Size
from muster.core.state import State

_CURSORS = 16_384
_RANKINGS = 128
_START, _END = (-math.inf, ""), (math.inf, "")


class Slot(NamedTuple):
    score: float
    name: str
    node: Node
    room: Room
    """What may be used: the node's free room, less claims."""


class HeldNodes(NamedTuple):
    start: int
    sizes: dict[Node, list[Size]]


class NodeIndex:
    def __init__(self, state: State) -> None:
        self._state = state
        self.node_order = NodeOrder(state.settings)
        self.slots: dict[Node, Slot] = {}
        self.kept: dict[Node, Window | None] = {}
        """Open nodes that are reserved or held. They stay out of the order; a window is worked out on demand."""
        self.unkept: dict[Node, Slot] = {}
        self.held: HeldNodes | None = None
        self._order: list[Slot] = []
        self._cursors: dict[Size, tuple[tuple[float, str], int]] = {}
        self._improved: Journal[Slot] = Journal()
        self._changed: Journal[Node] = Journal()
        self._rankings: dict[Hashable, Ranking] = {}

    def update(self, node: Node, eased: bool) -> None:
        old = self.unkept.pop(node, None)
        if old:
            del self._order[bisect.bisect_left(self._order, old[:2])]
        else:
            self.kept.pop(node, None)
        memory = len(self.slots) + 64
        self._changed.append(node, 4 * memory)
        if not node.open:
            self.slots.pop(node, None)
            return
        room = node.room
        if node.claims:
            room = room.copy()
            for claim in node.claims.values():
                room.take(claim.ask.size, claim.devices)
        slot = self.slots[node] = Slot(self.node_order.score(node.capacity, node.room), node.name, node, room)
        if node.reservation or (self.held and node in self.held.sizes):
            self.kept[node] = None
            return
        self.unkept[node] = slot
        bisect.insort(self._order, slot)
        if eased or old is None or slot.score < old.score:
            self._improved.append(slot, memory)

    def first_fit(self, size: Size) -> Slot | None:
        """Among the nodes that are not kept for anyone."""
        cursor, mark = self._cursors.get(size, (_START, -1))
        improved = self._improved.since(mark)
        if improved is None:
            cursor = _START
            if len(self._cursors) >= _CURSORS:
                self._cursors.clear()
        else:
            for slot in improved:
                if slot[:2] < cursor and slot.room.fits(size):
                    cursor = slot[:2]
        order = self._order
        for position in range(bisect.bisect_left(order, cursor), len(order)):
            if (slot := order[position]).room.fits(size):
                self._cursors[size] = (slot[:2], self._improved.end)
                return slot
        self._cursors[size] = (_END, self._improved.end)
        return None

    def unkept_fits(self, size: Size) -> Iterator[Slot]:
        if first := self.first_fit(size):
            order = self._order
            for position in range(bisect.bisect_left(order, first[:2]), len(order)):
                if order[position].room.fits(size):
                    yield order[position]

    def find(self, size: Size, time_limit: int | None) -> Slot | None:
        """The first node that may take a member now, backfill included."""
        best = self.first_fit(size)
        if self.kept:
            for slot in self.backfill_fits(size, time_limit):
                if best is None or slot[:2] < best[:2]:
                    best = slot
        return best

    def backfill_fits(self, size: Size, time_limit: int | None) -> Iterator[Slot]:
        """Kept nodes that may take a member, each with the room that it may use there."""
        ends_by = math.inf if time_limit is None else self._state.time + time_limit
        for (latest_end, _), _, node in self.kept_with_room(size):
            if -latest_end < ends_by:
                return
            start, spare = self._window(node)
            yield self.slots[node] if ends_by <= start else self.slots[node]._replace(room=spare)

    def kept_with_room(self, size: Size) -> list[tuple[Rank, str, Node]]:
        """Those that admit the longest members first."""

        def rank(node: Node) -> Rank | None:
            slot = self.slots[node]
            if not slot.room.fits(size):
                return None
            start, spare = self._window(node)
            return (-math.inf if spare.fits(size) else -start, slot.score)

        return self.ranked(("backfill", size), self.kept, rank)

    def _window(self, node: Node) -> Window:
        if (known := self.kept[node]) is None:
            room = self.slots[node].room
            if self.held and node in self.held.sizes:
                known = window(node, room, self.held.start, self.held.sizes[node])
            else:
                assert node.reservation
                size = node.reservation.ask.size
                outlook = Outlook(node, room, size)
                known = window(node, room, outlook.time if outlook.make_room(size) else UNKNOWN, [size])
            self.kept[node] = known
        return known

    def ranked(
        self, key: Hashable, population: Collection[Node], rank: Callable[[Node], Rank | None]
    ) -> list[tuple[Rank, str, Node]]:
        """`key` names the ranking. A node's rank may depend only on things whose change updates the node."""
        ranking = self._rankings.pop(key, None) or Ranking(population, rank)
        self._rankings[key] = ranking
        if len(self._rankings) > _RANKINGS:
            del self._rankings[next(iter(self._rankings))]
        return ranking.read(self._changed)

    def count_short(self, resource: str, amount: int) -> int:
        """How many open nodes have less than `amount` to offer."""
        offers = self.ranked(("offers", resource), self.slots, lambda node: (self.slots[node].room.offers(resource),))
        return bisect.bisect_left(offers, ((amount,),))
