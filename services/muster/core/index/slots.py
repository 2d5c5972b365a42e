"""An open node's entry in the pool's order."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from muster.core.entities import Node
from muster.core.room import Room


class Slot(NamedTuple):
    score: float
    name: str
    node: Node
    room: Room
    """What may be used: the node's free room, less claims."""


make_slot: Callable[[tuple[float, str, Node, Room]], Slot] = functools.partial(tuple.__new__, Slot)
"""At half the cost of calling the class."""
