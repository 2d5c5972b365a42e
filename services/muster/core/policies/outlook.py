"""A node's future, if every member runs to the end of its time limit, and what may run there meanwhile."""

import copy
from collections.abc import Iterable
from typing import NamedTuple

from muster.core.entities import Member, Node
from muster.core.room import Room, Size
from muster.model.states import GangPhase

UNKNOWN = 2**63 - 1
"""When a member without a time limit ends: after every known time."""


def is_gathering(member: Member) -> bool:
    """The placeholders of an incomplete gang wait for others themselves, so nobody may wait for them."""
    return member.ask.spec.placeholder and member.ask.app.in_phase(GangPhase.GATHERING)


class Outlook:
    """Lets members end, earliest first, until there is room."""

    def __init__(self, node: Node, room: Room, first_size: Size) -> None:
        self.room = room.copy()
        self.time = 0
        self.waited = 0
        self.gone: list[Member] = []
        self._node = node
        self._leaving: list[tuple[int, int, int, Size, tuple[int, ...]]] | None = None
        self._wanted = first_size

    def copy(self) -> "Outlook":
        twin = copy.copy(self)
        twin.room, twin._leaving = self.room.copy(), self._leaving and self._leaving.copy()
        twin.gone = self.gone.copy()
        return twin

    def make_room(self, size: Size) -> bool:
        while not self.room.fits(size):
            if self._leaving is None:
                self._leaving = self._by_end()
            if not self._leaving:
                return False
            self.time, _, placement, freed, devices = self._leaving.pop()
            if member := self._node.members.get(placement):
                self.gone.append(member)
            self.room.give(freed, devices)
            self.waited += 1
        return True

    def take(self, size: Size) -> None:
        self.room.take(size, self.room.choose_devices(size))

    def _by_end(self) -> list[tuple[int, int, int, Size, tuple[int, ...]]]:
        """Last to first. Of those that end together, the one that frees most of what is lacking counts first."""
        lacking = next(iter(self.room.lacks(self._wanted) or self._wanted))
        leaving = [
            (
                UNKNOWN if m.ends_by is None else m.ends_by,
                -m.ask.size.get(lacking, 0),
                m.placement,
                m.ask.size,
                m.devices,
            )
            for m in self._node.members.values()
            if not (m.ask.spec.placeholder and is_gathering(m))
        ]
        for claim in self._node.claims.values():
            size = claim.ask.size
            leaving.append((UNKNOWN, -size.get(lacking, 0), -claim.id, size, claim.devices))
        leaving.sort(reverse=True)
        return leaving


class Window(NamedTuple):
    """Others may use a held or reserved node if they end by `start`, or else if they fit `spare`."""

    start: int
    spare: Room


def window(node: Node, room: Room, start: int, held: Iterable[Size]) -> Window:
    """Members without a limit never count as gone. If they did, each newcomer would renew the spare it had used."""
    future = room.copy()
    for member in node.members.values():
        if member.ends_by is not None and member.ends_by <= start:
            future.give(member.ask.size, member.devices)
    for size in held:
        future.set_aside(size)
    return Window(start, future.overlap(room))
