"""`muster simulate --bus`, from the start of the process until its log is on the disk and its outcome printed."""

import json
from pathlib import Path

from benchmarks.speed.measure import MUSTER, Bench, Cost, heading, row, run
from benchmarks.speed.workloads import COMPARED, FEATURES, LARGE, Files, Workload

PEER_YARDSTICKS = {"roomy": 53, "singles": 17, "overloaded": 550}
"""YuniKorn 1.8.0. On `overloaded` it was stopped before it had settled."""


def files_of(bench: Bench, name: str) -> Files:
    return Files.of(bench.peer / name) if bench.peer else COMPARED[name].write(bench.folder())


def simulate(files: Files, bus: Path, until: int = 0) -> Cost:
    return run(*MUSTER, "simulate", files.scenario, "--queues", files.queues, "--bus", bus, "--until", until, "--json")


def _placements(cost: Cost) -> int:
    return int(json.loads(cost.output)["summary"]["placements"])


def compared(bench: Bench) -> None:
    heading("Against YuniKorn", ["workload", "placements", "s", "a second", "MB", "yardsticks", "times its rate"])
    for name in COMPARED:
        files = files_of(bench, name)
        cost, sticks = bench.median(lambda files=files: simulate(files, bench.folder()))
        placements, lead = _placements(cost), sticks and PEER_YARDSTICKS[name] / sticks
        row(name, placements, cost.seconds, placements / cost.seconds, cost.megabytes, sticks, lead)


def features(bench: Bench) -> None:
    _growth(bench, "With each feature", FEATURES)


def large(bench: Bench) -> None:
    _growth(bench, "A million pending members", {"large": LARGE})


def _growth(bench: Bench, title: str, workloads: dict[str, Workload]) -> None:
    heading(title, ["workload", "placements", "pending", "s", "MB", "µs a placement", "at a tenth", "ratio"])
    # Starting up is no cost of a placement, and would flatter the larger run.
    start, _ = bench._replace(peer=None).median(lambda: _once(bench, Workload(nodes=10, leaves=10, apps=1)))
    for name, workload in workloads.items():
        tenth, whole = _once(bench, workload.tenth()), _once(bench, workload)
        small, big = (1e6 * (cost.cpu_seconds - start.cpu_seconds) / _placements(cost) for cost in (tenth, whole))
        pending = sum(app["pending"] for app in json.loads(whole.output)["apps"].values())
        row(name, _placements(whole), pending, whole.seconds, whole.megabytes, big, small, big / small)


def _once(bench: Bench, workload: Workload) -> Cost:
    return simulate(workload.write(bench.folder()), bench.folder(), workload.until)
