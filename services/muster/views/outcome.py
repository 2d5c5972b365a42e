"""The views in the form that `muster replay --json` gives to the folded log. The two must agree exactly."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from muster.model.explain import explain
from muster.model.quantities import outcome_amounts
from muster.views.queries import AppFilter, Views, every_page
from muster.views.rows import AppRow, QueueRow, QueueUsageRow

Outcome = dict[str, dict[str, Any]]


def queue_outcome(queue: QueueRow | QueueUsageRow) -> dict[str, Any]:
    return {
        "allocated": outcome_amounts(queue.allocated),
        "pending": outcome_amounts(queue.pending),
        "guaranteed": outcome_amounts(queue.guaranteed),
        "max": outcome_amounts(queue.max, keep_zeros=True),
    }


def queues_outcome(views: Views) -> Outcome:
    return {queue.queue: queue_outcome(queue) for queue in views.queues()}


def nodes_outcome(views: Views) -> Outcome:
    return {
        node.node: {
            "allocated": outcome_amounts(node.allocated),
            "capacity": outcome_amounts(node.capacity),
            "cordoned": node.cordoned,
        }
        for page in every_page(views.nodes)
        for node in page
    }


def apps_outcome(views: Views, which: AppFilter) -> Outcome:
    outcome: Outcome = {}
    for page in every_page(partial(views.apps, which)):
        waiting = explanations(views, page)
        for app in page:
            outcome[app.app] = {
                "state": app.state,
                "queue": app.queue,
                "user": app.owner,
                "allocated": app.allocated,
                "pending": app.pending,
                "placeholders": app.placeholders,
                "preempted": app.preempted,
                "result": app.result,
                "waiting": waiting[app.submission],
            }
    return outcome


def explanations(views: Views, apps: Sequence[AppRow]) -> defaultdict[int, dict[str, str]]:
    """By submission and then by ask, why it waits."""
    sentences: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for submission, ask, placeholder, reason in views.waiting([app.submission for app in apps]):
        sentences[submission][f"{ask} (placeholders)" if placeholder else ask] = explain(reason)
    return sentences
