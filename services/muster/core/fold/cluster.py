"""Events about queues and nodes."""

from muster.core.entities import Node, Queue
from muster.core.fold.books import tally
from muster.core.room import Room, Size
from muster.core.state import State
from muster.model.events import (
    NodeAdded,
    NodeCordonChanged,
    NodeRemoved,
    NodeUpdated,
    PoolConfigured,
    QueueDefined,
    QueueRemoved,
)
from muster.model.quantities import add
from muster.model.queues import parent_path
from muster.model.states import TimerKind


def pool_configured(state: State, event: PoolConfigured) -> None:
    state.settings = event.settings
    state.changes.configuration = True


def queue_defined(state: State, event: QueueDefined) -> None:
    spec = event.spec
    queue = state.queues.get(spec.path)
    if queue is None:
        above = parent_path(spec.path)
        parent = state.queues[above] if above else None
        queue = state.queues[spec.path] = Queue(spec.path, "queue", spec=spec, parent=parent)
        queue.lineage = (queue, *parent.lineage) if parent else (queue,)
        if parent:
            parent.children[spec.path] = queue
    else:
        state.changes.configuration = True
    queue.spec, queue.draining = spec, event.draining
    queue.max, queue.max_applications = spec.max, spec.max_applications


def queue_removed(state: State, event: QueueRemoved) -> None:
    queue = state.queues.pop(event.queue)
    assert queue.parent
    del queue.parent.children[event.queue]
    state.timers.set((TimerKind.EMPTY_QUEUE, event.queue), None)
    state.timers.set((TimerKind.QUOTA_PREEMPTION, event.queue), None)


def node_added(state: State, event: NodeAdded) -> None:
    capacity = Size.of(event.capacity)
    node = state.nodes[event.node] = Node(
        event.node,
        capacity,
        event.attributes,
        event.address,
        event.start_timeout,
        event.cordoned,
        Room.empty_node(capacity),
    )
    _count(state, node, 1)


def node_updated(state: State, event: NodeUpdated) -> None:
    node = state.nodes[event.node]
    _count(state, node, -1)
    node.capacity, node.attributes, node.responsive = Size.of(event.capacity), event.attributes, event.responsive
    node.room = Room.empty_node(node.capacity)
    for member in node.members.values():
        node.room.take(member.ask.size, member.devices)
    _count(state, node, 1)
    if event.responsive:
        _heard_from(state, node)
    else:
        state.unresponsive.add(node.name)


def node_cordon_changed(state: State, event: NodeCordonChanged) -> None:
    if event.cordoned:
        state.cordons.add(event.node)
    else:
        state.cordons.discard(event.node)
    if node := state.nodes.get(event.node):
        _count(state, node, -1)
        node.cordoned = event.cordoned
        _count(state, node, 1)


def node_removed(state: State, event: NodeRemoved) -> None:
    node = state.nodes.pop(event.node)
    _count(state, node, -1)
    node.present = False
    _heard_from(state, node)


def _count(state: State, node: Node, times: int) -> None:
    add(state.capacity, node.capacity, times)
    if node.open:
        tally(state.open_capacities, node.capacity, times)
    state.changes.nodes[node] = state.changes.fleet = True


def _heard_from(state: State, node: Node) -> None:
    if node.name in state.unresponsive:
        state.unresponsive.remove(node.name)
        state.unconfirmed = {placement: on for placement, on in state.unconfirmed.items() if on is not node}
