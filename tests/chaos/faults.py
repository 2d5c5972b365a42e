"""Each kind of process has one fault at a time, and recovers before its next. The three kinds overlap freely."""

import asyncio
import time
from itertools import cycle

from tests.broker.jars import bootstrap
from tests.chaos.clients import partitions, topic_name

PATIENCE = 300
AIMED = 0.8
"""The share of faults that hit the one at work: the owner, the leader of `events`, the projector that writes."""


class Stuck(Exception):
    """The system did not recover."""


async def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := await condition()):
        if time.monotonic() > deadline:
            raise Stuck(f"waited {PATIENCE} s in vain for {what}")
        await asyncio.sleep(0.3)
    return result


class Lane:
    """A subclass has a `kind`, the `longest_freeze` in seconds, `at_work()` and `recovered()`."""

    def __init__(self, members):
        self.members = members

    async def run(self, count, seconds, chance, record):
        """`count` faults, spread over `seconds` if recovery is quick enough."""
        began, blows = time.monotonic(), cycle(chance.sample(["SIGKILL", "SIGSTOP"], 2))
        for number in range(count):
            await asyncio.sleep(began + (number + chance.random()) * seconds / count - time.monotonic())
            busy = await self.at_work()
            other = chance.choice([member for member in self.members if member is not busy])
            victim = busy if chance.random() < AIMED or not number else other
            blow, share = next(blows), chance.random()
            record(self.kind, blow, self.members.index(victim) + 1, victim is busy)
            await self._strike(victim, blow, share)
            await until(self.recovered, f"every {self.kind} to recover from {blow}")

    async def _strike(self, victim, blow, share):
        if blow == "SIGKILL":
            victim.kill()
            await asyncio.sleep(3 * share)
            victim.start()
        else:
            victim.freeze()
            await asyncio.sleep(self.longest_freeze * (0.3 + 0.7 * share))
            victim.thaw()


class Services(Lane):
    """A subclass names the `counter` that rises in the one at work."""

    async def at_work(self):
        before = {}

        async def risen():
            for service in self.members:
                now = await service.metric(self.counter)
                if now is not None and now > before.setdefault(service, now):
                    return service
            return None

        return await until(risen, f"one {self.kind} to be at work")

    async def recovered(self):
        return all([await member.ready() for member in self.members]) and await self.at_work()


class Engines(Services):
    kind = "engine"
    counter = "engine_events_total"
    longest_freeze = 12
    """Twice the session timeout, so that most wake to find themselves replaced, and some do not."""


class Projectors(Services):
    kind = "projector"
    counter = "projector_events_total"
    longest_freeze = 15
    """Past the time after which one that holds the lock is cut off."""


class Brokers(Lane):
    kind = "broker"
    longest_freeze = 10

    async def at_work(self):
        async def leader():
            events = (await partitions(bootstrap(self.members))).get((topic_name("events"), 0))
            return events and events["leader"] > 0 and self.members[events["leader"] - 1]

        return await until(leader, "the log to have a leader")

    async def recovered(self):
        """By each broker's own account, since one that has just woken still believes what it knew."""
        for broker in self.members:
            if broker.process.poll() is not None:
                raise Stuck(f"the broker at {broker.address} has exited")
            found = await partitions(broker.address)
            if not found or any(len(each["isrs"]) < len(self.members) for each in found.values()):
                return False
        return True
