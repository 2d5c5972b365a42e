"""A complete gang's members take over its placeholders, each in one decision, so nothing can slip into the gap."""

import heapq
import math

from muster.core.entities import Ask, Member
from muster.core.index.nodes import NodeIndex
from muster.core.index.slots import Slot
from muster.core.placing import place
from muster.core.policies.constraints import rule_of
from muster.core.releasing import release_placeholders
from muster.core.state import Events, State
from muster.core.where import Where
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
    oldest, own_rule = next(iter(group.placed.values())), Where.of(ask.spec.constraint)

    def will_do(placeholder: Member) -> bool:
        """The member inherits its placeholder's standing, so only the ask's own constraint is checked."""
        if own_rule and not nodes.counts.without([placeholder]).allows(rule_of(ask, own_rule), placeholder.node):
            return False
        return _is_usable(placeholder)

    if not will_do(oldest) and (elsewhere := _elsewhere(nodes, ask, oldest)):
        yield from place(state, ask, elsewhere.node, elsewhere.room.choose_devices(ask.size))
    elif placeholder := next(filter(will_do, group.placed.values()), None):
        devices = placeholder.devices[: math.ceil(ask.size.get(GPU, 0) / DEVICE)]
        yield from release_placeholders([placeholder], EndReason.REPLACED)
        yield from place(state, ask, placeholder.node, devices, placeholder.placement)


def _elsewhere(nodes: NodeIndex, ask: Ask, placeholder: Member) -> Slot | None:
    rule, limit = rule_of(ask), ask.spec.time_limit
    if rule is None or not rule.where.counts:
        return nodes.find(ask.size, limit, rule)
    counts = nodes.counts.without([placeholder])
    slots = heapq.merge(nodes.unkept_fits(ask.size), sorted(nodes.backfill.fits(ask.size, limit)))
    return next((slot for slot in slots if counts.allows(rule, slot.node)), None)


def _is_usable(placeholder: Member) -> bool:
    """Its node takes work, and has not shrunk from under it."""
    node = placeholder.node
    return (
        node.open
        and all(node.room.amounts[resource] >= 0 for resource in placeholder.ask.size)
        and all(number < len(node.room.devices) for number in placeholder.devices)
    )
