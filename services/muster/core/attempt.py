"""What the first ask of a cohort can do when the walk reaches it: be placed, preempt, take a hold, or reserve."""

import itertools
from typing import NamedTuple

from muster.core.entities import Ask, Quota
from muster.core.index.cohorts import Cohort, Preempts, Traits
from muster.core.index.indexes import Indexes
from muster.core.index.obstacles import Obstacle, Until
from muster.core.placing import place
from muster.core.policies import gang_turns, gathering, hold, ordering, quotas, reservation
from muster.core.policies.hold_plan import plan_hold
from muster.core.policies.outlook import UNKNOWN
from muster.core.policies.preemption import claims
from muster.core.policies.preemption.search import Choice, Draft, Search
from muster.core.state import Events


class Stuck(NamedTuple):
    obstacles: tuple[Obstacle, ...]
    watch: tuple[Quota, ...] = ()


class Attempts:
    """The attempts of one round of a pass."""

    def __init__(self, indexes: Indexes, review: bool) -> None:
        self._indexes, self._state, self._nodes = indexes, indexes.state, indexes.nodes
        self._preempts_from = Preempts.AT_REVIEWS if review else Preempts.NOW
        self._failed_to_preempt: set[Traits] = set()
        self._search: tuple[Traits, Search] | None = None

    def may_preempt(self, traits: Traits) -> bool:
        return traits.preempts >= self._preempts_from and traits not in self._failed_to_preempt

    def forget_search(self) -> None:
        """A search for victims goes on from member to member only while nothing else is decided."""
        self._search = None

    def attempt(self, cohort: Cohort) -> Events | Stuck:
        traits, ask = cohort.traits, cohort.first
        if traits.would_start and (full := quotas.full_of_apps(traits.caps)):
            return Stuck((Obstacle(full, None, "maxapplications"),))
        if traits.gang:
            decision = self._gather(ask, traits)
            return self._alone(decision) if decision else _restless(cohort)
        state, size = self._state, traits.size
        blocker = quotas.in_the_way(state, ask, size, traits.caps) if traits.caps else None
        fits_cluster = blocker is None and quotas.fits_cluster(state, size)
        if fits_cluster and (slot := self._nodes.find(size, traits.time_limit)):
            return self._alone(place(state, ask, slot.node, slot.room.choose_devices(size)))
        if self.may_preempt(traits) and (choices := self._choose_victims(ask, traits)):
            return claims.preempt(state, choices)
        outcome = self._behind_quota(cohort, blocker) if blocker else self._short_of_nodes(cohort, fits_cluster)
        return outcome if isinstance(outcome, Stuck) else self._alone(outcome)

    def _alone(self, decision: Events) -> Events:
        self._search = None
        return decision

    def _choose_victims(self, ask: Ask, traits: Traits) -> list[tuple[Ask, Choice]]:
        state, nodes, choices = self._state, self._nodes, []
        if claims.has_the_right(ask):
            if traits.gang:
                choices = claims.choose_for_gang(state, nodes, ask)
            else:
                draft = Draft(state, nodes, ask)
                if self._search is None or self._search[0] != traits:
                    self._search = (traits, Search(state, nodes, ask, draft))
                choices = [(ask, choice) for choice in [self._search[1].best(draft)] if choice]
        if not choices:
            self._failed_to_preempt.add(traits)
        return choices

    def _behind_quota(self, cohort: Cohort, quota: Quota) -> Events | Stuck:
        traits, ask = cohort.traits, cohort.first
        limit = traits.time_limit if quotas.exceeded(quota, traits.size) is None else "any limit"
        no_headroom = Obstacle(quota, traits.size, (limit, traits.privileged))
        if not traits.may_hold:
            return Stuck((no_headroom,))
        if not hold.is_attainable(ask, quota.hold):
            no_hold = Obstacle(quota, None, ordering.standing(ask))
        elif hold.may_hold_quota(self._state, self._nodes, ask, quota):
            return hold.hold_quota(self._state, ask, quota)
        else:
            no_hold = Obstacle(Until.PROSPECTS_CHANGE, traits.size, traits.caps)
        return _watching(cohort, (no_headroom, no_hold), traits.caps[: traits.caps.index(quota)])

    def _short_of_nodes(self, cohort: Cohort, fits_cluster: bool) -> Events | Stuck:
        state, nodes, traits, ask = self._state, self._nodes, cohort.traits, cohort.first
        size, restless = traits.size, False
        if not fits_cluster:
            obstacles = [Obstacle(Until.CLUSTER_HAS_ROOM, size)]
        else:
            limit = (traits.time_limit or UNKNOWN) if nodes.kept and nodes.kept_with_room(size) else None
            obstacles = [Obstacle(Until.NODE_HAS_ROOM, size, limit)]
        if traits.may_hold:
            if not hold.is_attainable(ask, state.hold):
                obstacles.append(Obstacle(Until.HOLD_CHANGES, None, ordering.standing(ask)))
            elif (plan := plan_hold(state, nodes, ask)) is None:
                obstacles.append(Obstacle(Until.PROSPECTS_CHANGE, size))
            elif plan.waits or (state.hold and fits_cluster):
                return hold.hold_nodes(state, ask, plan)
            else:
                restless = True  # Only room kept for others is in its way, and any change may end that.
        if traits.may_reserve and fits_cluster:
            if reservable := reservation.reservable(state, nodes, ask):
                return reservation.reserve(state, ask, reservable)
            obstacles.append(Obstacle(Until.NODE_IS_RESERVABLE, size if nodes.unkept else None))
        return _restless(cohort) if restless else _watching(cohort, tuple(obstacles), traits.caps)

    def _gather(self, ask: Ask, traits: Traits) -> Events | None:
        state, app, need = self._state, ask.app, quotas.need(ask)
        blocker = quotas.in_the_way(state, ask, need, traits.caps)
        whole_only = gang_turns.rival(state, app) is not None
        if whole_only and (blocker or not quotas.fits_cluster(state, need)):
            return None
        spots, whole = gathering.plan(state, self._nodes, app)
        if whole:
            return gathering.place_all(state, spots)
        if whole_only:
            return None
        part = gathering.place_all(state, spots) if spots else self._make_room_for_gang(ask, traits, blocker)
        return part and itertools.chain(gang_turns.take_turn(state, app), part)

    def _make_room_for_gang(self, ask: Ask, traits: Traits, blocker: Quota | None) -> Events | None:
        state, nodes = self._state, self._nodes
        if self.may_preempt(traits) and (choices := self._choose_victims(ask, traits)):
            return claims.preempt(state, choices)
        if traits.may_hold and (holding := self._hold_for_gang(ask, blocker)):
            return holding
        fits_alone = quotas.fits_cluster(state, ask.size) and not quotas.in_the_way(state, ask, ask.size, traits.caps)
        if traits.may_reserve and fits_alone and (reservable := reservation.reservable(state, nodes, ask)):
            return reservation.reserve(state, ask, reservable)
        return None

    def _hold_for_gang(self, ask: Ask, blocker: Quota | None) -> Events | None:
        state, nodes = self._state, self._nodes
        if not hold.is_attainable(ask, blocker.hold if blocker else state.hold):
            return None
        if blocker:
            return hold.hold_quota(state, ask, blocker) if hold.may_hold_quota(state, nodes, ask, blocker) else None
        plan = plan_hold(state, nodes, ask)
        # A plan without a wait is a way round other asks' reservations, which the hold outranks.
        if plan and (plan.waits or quotas.fits_cluster(state, quotas.need(ask))):
            return hold.hold_nodes(state, ask, plan)
        return None


def _watching(cohort: Cohort, obstacles: tuple[Obstacle, ...], passed: tuple[Quota, ...]) -> Stuck:
    """A starving ask could take the hold on a quota that it has `passed`, should that come to stand in its way."""
    if not cohort.traits.may_hold:
        return Stuck(obstacles)
    if any(quotas.crowded(quota, cohort.traits.size) for quota in passed):
        return _restless(cohort)  # It passed as backfill, which time alone can end.
    return Stuck(obstacles, passed)


def _restless(cohort: Cohort) -> Stuck:
    """For a refusal that no simple fact explains, so that no other cohort can share it."""
    return Stuck((Obstacle(Until.ANYTHING_EASES, None, cohort),))
