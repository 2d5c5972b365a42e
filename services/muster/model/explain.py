"""Reasons to wait, in words. Events hold the numbers, so the wording can improve without touching the log."""

from typing import assert_never

from muster.model.details import WaitReason
from muster.model.quantities import GPU, VCORE, format_quantity
from muster.model.states import WaitKind

_RESOURCE_WORDS = {VCORE: "cores", GPU: "GPUs"}
_CLOSED_NODES = {
    "cordoned": "cordoned",
    "unresponsive": "unresponsive",
    "kept": "kept for other work",
    "ruledOut": "ruled out by their attributes",
}


def explain(reason: WaitReason) -> str:
    """One plain sentence, with the numbers of the moment at which the reason was recorded."""
    blocker, used, limit = reason.blocker, reason.used or 0, reason.limit or 0
    match reason.kind:
        case WaitKind.QUEUE_MAX:
            return f"The max of queue {blocker} leaves too little: {_shortfall(reason)}."
        case WaitKind.USER_LIMIT | WaitKind.GROUP_LIMIT:
            return f"The limit of {blocker} leaves too little: {_shortfall(reason)}."
        case WaitKind.MAX_APPLICATIONS:
            return f"No more applications may run for {blocker}: {used:,} running, {limit:,} allowed."
        case WaitKind.QUOTA_HELD:
            return f"The room left for {blocker} is held for application {reason.other}, which is starving."
        case WaitKind.STATE_AWARE:
            return f"Queue {blocker} starts one application at a time, and it is the turn of {reason.other}."
        case WaitKind.RESERVATION:
            return f"Reservation {blocker} has not begun, and nothing is placed before its arrival."
        case WaitKind.GANG_INCOMPLETE:
            return f"Gang {blocker} is still gathering: {used:,} of {_counted(limit, 'placeholder')} placed."
        case WaitKind.GANG_TURN:
            return f"The gang does not fit whole, and gang {blocker} has the turn to gather in parts."
        case WaitKind.AFTER:
            return f"It runs after ask {blocker}: {used:,} of {_counted(limit, 'member')} succeeded so far."
        case WaitKind.MAX_PARALLEL:
            return f"Ask {blocker} is at its maxParallel: {_counted(used, 'member')} placed, {limit:,} allowed."
        case WaitKind.NODES_TOO_SMALL:
            return _about_nodes("No open node is large enough, even when empty", reason)
        case WaitKind.CONSTRAINT:
            return _about_nodes(f"No open node that is large enough satisfies {blocker}", reason)
        case WaitKind.NODES_FULL if reason.term:
            return _about_nodes(f"No node that satisfies {reason.term} has room", reason)
        case WaitKind.NODES_FULL if reason.asked:
            return _about_nodes(f"The nodes have no room for {_counted(reason.asked, 'more placeholder')}", reason)
        case WaitKind.NODES_FULL:
            return _about_nodes("No node has room", reason)
        case _:
            assert_never(reason.kind)


def _shortfall(reason: WaitReason) -> str:
    resource = reason.resource or ""
    asked, used, limit = (format_quantity(resource, n or 0) for n in (reason.asked, reason.used, reason.limit))
    return f"{used} of {limit} {_resource_word(resource)} in use, {asked} more needed"


def _about_nodes(verdict: str, reason: WaitReason) -> str:
    total = reason.nodes.get("total", 0)
    scarcest_first = sorted(reason.short.items(), key=lambda item: (-item[1], item[0]))
    causes = [(count, f"short of {_resource_word(resource)}") for resource, count in scarcest_first if count]
    causes += [(count, words) for key, words in _CLOSED_NODES.items() if (count := reason.nodes.get(key))]
    if not causes:
        return f"{verdict} in a pool of {_counted(total, 'node')}." if total else "The pool has no nodes."
    (count, words), *others = causes
    parts = [f"{_counted(count, 'node')} {words}", *(f"{count:,} {words}" for count, words in others)]
    return f"{verdict}: {', '.join(parts)}."


def _resource_word(resource: str) -> str:
    return _RESOURCE_WORDS.get(resource, resource)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
