"""Made-up workloads in which everything is submitted at once and nothing ends."""

import json
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

Fields = dict[str, Any]

SHAPES = [(250, 512), (500, 1024), (500, 4096), (1000, 2048), (1000, 8192), (2000, 4096), (2000, 8192), (4000, 16384)]
"""Millicores and mebibytes."""
PARENTS = 10
USERS = 50
NODES_PER_RACK = 20
RECLAIM_AT = 100
"""When the queues that came second ask for their guarantees."""


class Files(NamedTuple):
    scenario: Path
    queues: Path

    @classmethod
    def of(cls, folder: Path) -> "Files":
        return cls(folder / "scenario.jsonl", folder / "queues.yaml")


def _plain(number: int, submit: Fields, ask: Fields) -> None:
    pass


class Workload(NamedTuple):
    nodes: int = 2000
    cores: int = 64
    gibibytes: int = 256
    leaves: int = 100
    apps: int = 2000
    members: int = 25
    adapt: Callable[[int, Fields, Fields], None] = _plain
    """Changes an application's two inputs."""
    user_share: float | None = None
    """Of each parent's guarantee, the most that one user may have."""
    until: int = 0

    def tenth(self) -> "Workload":
        return self._replace(nodes=self.nodes // 10, leaves=self.leaves // 10, apps=self.apps // 10)

    def write(self, folder: Path) -> Files:
        files = Files.of(folder)
        folder.mkdir(parents=True)
        files.queues.write_text(yaml.safe_dump(self._queues()))
        inputs = sorted(self._inputs(), key=lambda fields: fields["at"])
        files.scenario.write_text("".join(json.dumps(fields) + "\n" for fields in inputs))
        return files

    def _part(self, share: float) -> Fields:
        return {
            "vcore": int(self.nodes * self.cores * share),
            "memory": f"{int(self.nodes * self.gibibytes * share)}Gi",
        }

    def _queues(self) -> Fields:
        """Half of the cluster is guaranteed, in equal parts."""

        def queue(name: str, among: int, **more: Any) -> Fields:
            return {"name": name, "resources": {"guaranteed": self._part(0.5 / among)}, **more}

        def parent(number: int) -> Fields:
            leaves = [queue(f"q{leaf}", self.leaves) for leaf in range(self.leaves // PARENTS)]
            if self.user_share is None:
                return queue(f"p{number}", PARENTS, queues=leaves)
            limit = {"users": ["*"], "maxresources": self._part(0.5 / PARENTS * self.user_share)}
            return queue(f"p{number}", PARENTS, queues=leaves, limits=[limit])

        root = {"name": "root", "submitacl": "*", "queues": [parent(number) for number in range(PARENTS)]}
        return {"partitions": [{"name": "default", "queues": [root]}]}

    def _inputs(self) -> Iterator[Fields]:
        rng, capacity = random.Random(1), {"vcore": self.cores, "memory": f"{self.gibibytes}Gi"}
        for number in range(self.nodes):
            attributes = {"rack": f"r{number // NODES_PER_RACK}", "model": f"m{number % 4}"}
            labels = {"attributes": attributes} if self.adapt is _constrained else {}
            yield {"at": 0, "type": "node.add", "node": f"node-{number}", "capacity": capacity, **labels}
        for number in range(self.apps):
            millicores, mebibytes = rng.choice(SHAPES)
            queue = f"root.p{number % PARENTS}.q{number % self.leaves // PARENTS}"
            app = {"at": 0, "app": f"app-{number}"}
            submit = app | {"type": "app.submit", "queue": queue, "user": f"user{number % USERS}"}
            size = {"vcore": f"{millicores}m", "memory": f"{mebibytes}Mi"}
            ask = app | {"type": "ask.add", "ask": "t", "count": self.members, "resources": size}
            self.adapt(number, submit, ask)
            yield from (submit, ask)


def _gang(number: int, submit: Fields, ask: Fields) -> None:
    submit["taskGroups"] = [{"name": "all", "minMember": ask["count"], "minResource": ask["resources"]}]
    ask["taskGroup"] = "all"


def _constrained(number: int, submit: Fields, ask: Fields) -> None:
    """In turn: on one model of node, one member to a node, and at most four to a rack."""
    ask["allocationTags"] = ["worker"]
    ask["constraint"] = (f"model=m{number % 4}", "NOTIN,NODE,worker", "CARDINALITY,RACK,worker,0,3")[number % 3]


def _reclaiming(number: int, submit: Fields, ask: Fields) -> None:
    """Half of the parents fill the cluster before the others come."""
    if number % PARENTS >= PARENTS // 2:
        submit["at"] = ask["at"] = RECLAIM_AT


_SMALL = Workload(cores=17, gibibytes=67)
COMPARED = {"roomy": Workload(), "singles": Workload(apps=10_000, members=1), "overloaded": _SMALL}
FEATURES = {
    "gangs": Workload(adapt=_gang),
    "gangs, overloaded": _SMALL._replace(adapt=_gang),
    "constraints": Workload(adapt=_constrained),
    "user limits": Workload(user_share=0.1),
    "preemption": _SMALL._replace(adapt=_reclaiming, until=2 * RECLAIM_AT),
    "preemption by singles": _SMALL._replace(
        adapt=_reclaiming, until=2 * RECLAIM_AT, nodes=1000, apps=25_000, members=1
    ),
}
LARGE = Workload(nodes=10_000, cores=17, gibibytes=67, leaves=1000, apps=46_000)
"""Over a million members are still pending when the cluster is full."""
