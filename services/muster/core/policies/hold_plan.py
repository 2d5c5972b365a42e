"""The room that a starving member, or a whole gang, would take at the earliest moment that it fits."""

import heapq
from typing import NamedTuple

from muster.core.entities import Ask, Node
from muster.core.index.nodes import HeldNodes, NodeIndex
from muster.core.index.ranking import Rank
from muster.core.policies.gathering import largest_first
from muster.core.policies.outlook import Outlook
from muster.core.room import Size
from muster.core.state import State


class HoldPlan(NamedTuple):
    start: int
    waits: bool
    """Some member must end first."""
    takes: list[tuple[Ask, Node]]

    @property
    def held(self) -> HeldNodes:
        sizes: dict[Node, list[Size]] = {}
        for ask, node in self.takes:
            sizes.setdefault(node, []).append(ask.size)
        return HeldNodes(self.start, sizes)


def plan_hold(state: State, nodes: NodeIndex, ask: Ask) -> HoldPlan | None:
    """None if it would not fit even once all running work has ended."""
    if not ask.spec.placeholder:
        ranking = _by_start(nodes, ask.size)
        if not ranking:
            return None
        (start, waited, _), _, node = ranking[0]
        return HoldPlan(int(start), waited > 0, [(ask, node)])
    groups = largest_first(state, [group for group in ask.app.groups if group.unclaimed])
    outlooks: dict[Node, Outlook] = {}
    takes: list[tuple[Ask, Node]] = []
    for group in groups:
        chosen = _plan_group(nodes, group, outlooks)
        if chosen is None:
            return None
        takes += [(group, node) for node in chosen]
    used = outlooks.values()
    return HoldPlan(max(outlook.time for outlook in used), any(outlook.waited for outlook in used), takes)


def _by_start(nodes: NodeIndex, size: Size) -> list[tuple[Rank, str, Node]]:
    def rank(node: Node) -> Rank | None:
        if not node.capacity.covers(size):
            return None
        slot = nodes.slots[node]
        outlook = Outlook(node, slot.room, size)
        return (outlook.time, outlook.waited, slot.score) if outlook.make_room(size) else None

    return nodes.ranked(("hold", size), nodes.slots, rank)


def _plan_group(nodes: NodeIndex, group: Ask, outlooks: dict[Node, Outlook]) -> list[Node] | None:
    """Each placeholder goes where there is room soonest. `outlooks` holds the nodes used, with all taken so far."""
    size, chosen = group.size, list[Node]()
    heap: list[tuple[int, int, float, str, Node, Outlook]] = []

    def offer(node: Node, outlook: Outlook) -> None:
        waited = outlook.waited
        if outlook.make_room(size):
            entry = (outlook.time, outlook.waited - waited, nodes.slots[node].score, node.name, node, outlook)
            heapq.heappush(heap, entry)

    for node, outlook in outlooks.items():
        offer(node, outlook.copy())
    for _, _, node in _by_start(nodes, size)[: group.unclaimed + len(outlooks)]:
        if node not in outlooks:
            offer(node, Outlook(node, nodes.slots[node].room, size))
    for _ in range(group.unclaimed):
        if not heap:
            return None
        *_, node, outlook = heapq.heappop(heap)
        outlook.take(size)
        outlooks[node] = outlook
        chosen.append(node)
        offer(node, outlook.copy())
    return chosen
