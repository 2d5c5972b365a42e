"""Traces in the openb format: a made-up one, and the real one if MUSTER_TEST_OPENB names its folder."""

import csv
import os
import random
from pathlib import Path
from typing import NamedTuple

NODE_COLUMNS = ["sn", "cpu_milli", "memory_mib", "gpu", "model"]
POD_COLUMNS = [
    *["name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec", "qos", "pod_phase"],
    *["creation_time", "deletion_time", "scheduled_time"],
]


class Trace(NamedTuple):
    nodes: Path
    pods: Path
    speed: int
    """For playing it: slow enough for the engine to be killed in the middle."""

    @property
    def arguments(self):
        return [self.pods, "--nodes", self.nodes]

    @property
    def node_names(self):
        return {row["sn"] for row in _rows(self.nodes)}

    @property
    def pod_names(self):
        return {row["name"] for row in _rows(self.pods)}

    @property
    def ending_pod_names(self):
        return {row["name"] for row in _rows(self.pods) if row["deletion_time"] and int(row["num_gpu"]) <= 8}


def made_up(folder):
    """More work than fits at once. A few pods never end and a few fit nowhere, so the pool is never left empty."""
    chance = random.Random(1)
    nodes = [[f"node-{n}", 32_000, 131_072, gpus, "T4" if gpus else ""] for n, gpus in enumerate([0, 2, 4, 8] * 5)]
    pods = []
    for number in range(300):
        gpus, share = chance.choice([(0, 0), (1, 250), (1, 600), (1, 1000), (2, 1000), (4, 1000)])
        created = 10 * number
        deleted = created + chance.randint(5, 400)
        if number % 100 == 10:
            gpus, share, deleted = 1, 300, ""
        elif number % 100 == 20:
            gpus, share = 16, 1000
        size = [chance.choice([500, 2000, 6000]), chance.choice([0, 1024, 16_384]), gpus, share]
        pods.append([f"pod-{number}", *size, "", chance.choice(["LS", "BE"]), "Running", created, deleted, created])
    return Trace(_write(folder / "nodes.csv", NODE_COLUMNS, nodes), _write(folder / "pods.csv", POD_COLUMNS, pods), 600)


def real(_folder):
    folder = Path(os.environ["MUSTER_TEST_OPENB"])
    return Trace(folder / "openb_node_list_all_node.csv", folder / "openb_pod_list_default.csv", 400_000)


TRACES = [made_up, real] if os.environ.get("MUSTER_TEST_OPENB") else [made_up]


def _write(path, columns, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
    return path


def _rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))
