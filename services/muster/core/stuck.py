"""The obstacles that explain a failed attempt.

Each is stated as broadly as is true. If no node has 3.5 cores free, that one fact stops every ask for 4 cores, whatever
its memory, so a backlog in which no two asks are alike still stands behind a few obstacles.
"""

import functools
from collections.abc import Callable

from muster.core.entities import Ask, Quota
from muster.core.index.cohorts import Cohort
from muster.core.index.nodes import NodeIndex
from muster.core.index.obstacles import RESTLESS, Cause, Obstacle, Until
from muster.core.policies import quotas
from muster.core.policies.constraints import Rule
from muster.core.room import Size
from muster.core.state import State
from muster.model.base import Value
from muster.model.quantities import Amounts

_SIGNIFICANT_BITS = 3


class Stuck(Value, frozen=True):
    obstacles: tuple[Obstacle, ...]
    watch: tuple[Quota, ...] = ()


UNEXPLAINED = Stuck((RESTLESS,))
"""For a refusal that no simple fact explains."""


def watching(cohort: Cohort, obstacles: tuple[Obstacle, ...], passed: tuple[Quota, ...]) -> Stuck:
    """A starving ask could take the hold on a quota that it has `passed`, should that come to stand in its way."""
    if not cohort.traits.may_hold:
        return Stuck(obstacles)
    if any(quotas.crowded(quota, cohort.traits.size) for quota in passed):
        return UNEXPLAINED  # It passed as backfill, which time alone can end.
    return Stuck(obstacles, passed)


def _rounded_down(amount: int) -> int:
    dropped = max(0, amount.bit_length() - _SIGNIFICANT_BITS)
    return amount >> dropped << dropped


@functools.lru_cache(maxsize=4096)
def _smaller(size: Size) -> list[Size]:
    """The broadest first: one type rounded down, one type as it is, and every type rounded down."""
    rounded = {resource: _rounded_down(amount) for resource, amount in size.items()}
    singly = [{resource: amounts[resource]} for amounts in (rounded, size) for resource in size]
    return [smaller for smaller in dict.fromkeys(map(Size.of, (*singly, rounded))) if smaller is not size]


def _broadest(amounts: Amounts, refused: Callable[[Size], object]) -> Size:
    """A size that is no larger, is refused too, and that many others are no smaller than."""
    size = amounts if isinstance(amounts, Size) else Size.of(amounts)
    return next(filter(refused, _smaller(size)), size)


def no_cluster_room(state: State, size: Amounts) -> Obstacle:
    return Obstacle(Until.CLUSTER_HAS_ROOM, _broadest(size, lambda smaller: not quotas.fits_cluster(state, smaller)))


def no_node(nodes: NodeIndex, size: Size, time_limit: int | None) -> Obstacle:
    if time_limit is None:
        return Obstacle(Until.NODE_HAS_ROOM, _broadest(size, lambda smaller: nodes.is_full(smaller, None)))
    limit = next((limit for limit in (0, _rounded_down(time_limit)) if nodes.is_full(size, limit)), time_limit)
    return Obstacle(Until.NODE_HAS_A_GAP, _broadest(size, lambda smaller: nodes.is_full(smaller, limit)), limit)


def no_suitable_node(size: Size, time_limit: int | None, rule: Rule) -> list[Obstacle]:
    """Some nodes have room, and the rule allows none of them."""
    detail = (rule, time_limit)
    no_room = Obstacle(rule.where.fixed or Until.NODE_HAS_A_GAP, size, detail)
    # A change of attributes can move tagged members to another domain.
    causes: list[Cause] = [*dict.fromkeys(rule.topics), Until.PROSPECTS_CHANGE] if rule.where.counts else []
    return [no_room, *(Obstacle(cause, size, detail) for cause in causes)]


def no_headroom(state: State, quota: Quota, ask: Ask, size: Amounts) -> Obstacle:
    if quotas.exceeded(quota, size):
        return Obstacle(quota, _broadest(size, lambda smaller: quotas.exceeded(quota, smaller)))
    held = _broadest(size, lambda smaller: quotas.in_the_way(state, ask, smaller, [quota]))
    return Obstacle(quota, held, ("held", ask.spec.time_limit, ask.holder if ask.holder.holds else None))
