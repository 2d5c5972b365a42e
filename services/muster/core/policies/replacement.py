"""A complete gang's members take over its placeholders, each in one decision, so nothing can slip into the gap."""

import math

from muster.core.entities import Ask, Member
from muster.core.index.nodes import NodeIndex
from muster.core.placing import place
from muster.core.releasing import release_placeholders
from muster.core.state import Events, State
from muster.model.events import SizeMismatch
from muster.model.quantities import DEVICE, GPU
from muster.model.states import EndReason


def replace_one(state: State, nodes: NodeIndex, ask: Ask) -> Events:
    """Yields nothing while the placeholders' nodes take no work and no other node has room."""
    assert ask.app.gang and ask.spec.task_group
    group = ask.app.gang.groups[ask.spec.task_group]
    if ask.size is not group.size and not ask.mismatch_told:
        yield SizeMismatch(
            **ask.ref, task_group=group.spec.ask, member_size=ask.spec.size, placeholder_size=group.spec.size
        )
    if not group.size.covers(ask.size):
        yield from release_placeholders(group.placed.values(), EndReason.SIZE_MISMATCH)
        return
    oldest = next(iter(group.placed.values()))
    if not _is_usable(oldest) and (elsewhere := nodes.find(ask.size, ask.spec.time_limit)):
        yield from place(state, ask, elsewhere.node, elsewhere.room.choose_devices(ask.size), oldest.placement)
        yield from release_placeholders([oldest], EndReason.REPLACED)
    elif placeholder := next(filter(_is_usable, group.placed.values()), None):
        devices = placeholder.devices[: math.ceil(ask.size.get(GPU, 0) / DEVICE)]
        yield from release_placeholders([placeholder], EndReason.REPLACED)
        yield from place(state, ask, placeholder.node, devices, placeholder.placement)


def _is_usable(placeholder: Member) -> bool:
    """Its node takes work, and has not shrunk from under it."""
    node = placeholder.node
    return (
        node.open
        and all(node.room.amounts[resource] >= 0 for resource in placeholder.ask.size)
        and all(number < len(node.room.devices) for number in placeholder.devices)
    )
