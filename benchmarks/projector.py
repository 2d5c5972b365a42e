"""How fast the projector fills and rebuilds the views, decoding included, and what it costs when idle.

    python benchmarks/projector.py [JOBS] [VIEWS_URL]

The log is that of a simulated pool of 200 GPU nodes, on the embedded bus. The views are a SQLite file unless named.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from muster.views.location import default_views_url
from muster.views.queries import open_views

MUSTER = [sys.executable, "-m", "muster"]
NODES = 200
IDLE_SECONDS = 20


def scenario(jobs: int) -> str:
    chance = random.Random(0)
    capacity = {"vcore": "64", "memory": "512Gi", "nvidia.com/gpu": "8"}
    inputs: list[dict[str, object]] = [
        {"at": 0, "type": "node.add", "node": f"n{number}", "capacity": capacity} for number in range(NODES)
    ]
    for number in range(jobs):
        size = {"vcore": str(chance.choice([1, 4, 8])), "memory": "16Gi", "nvidia.com/gpu": str(chance.choice([1, 2]))}
        ask = {"ask": "w", "resources": size, "count": chance.choice([1, 1, 1, 2, 4])}
        app = {"app": f"job{number}", "user": f"user{number % 50}", "queue": f"root.team{number % 10}"}
        asks = [{**ask, "duration": chance.randrange(60, 1000)}]
        inputs.append({"at": number, "type": "app.submit", **app, "autoComplete": True, "asks": asks})
    return "".join(json.dumps(input) + "\n" for input in inputs)


def cost(command: list[str]) -> tuple[float, float]:
    """Elapsed and CPU seconds."""
    began, before = time.perf_counter(), psutil.Process().cpu_times()
    subprocess.run(command, check=True, capture_output=True)
    after = psutil.Process().cpu_times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - began, cpu


def idle_share(command: list[str]) -> float:
    with psutil.Popen(command, stderr=subprocess.PIPE) as projector:
        projector.stderr.readline()  # It says where it goes on from.
        time.sleep(1)
        share = projector.cpu_percent(IDLE_SECONDS)
        projector.terminate()
    return share


def main() -> None:
    jobs = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000
    with tempfile.TemporaryDirectory() as folder:
        bus, file = f"{folder}/bus", Path(folder, "scenario.jsonl")
        url = sys.argv[2] if len(sys.argv) > 2 else default_views_url(bus)
        file.write_text(scenario(jobs))
        subprocess.run([*MUSTER, "simulate", file, "--bus", bus], check=True, stdout=subprocess.DEVNULL)
        projector = [*MUSTER, "projector", "--bus", bus, "--views", url]
        costs = {"fill": cost([*projector, "--drain"]), "rebuild": cost([*projector, "--drain", "--rebuild"])}
        with open_views(url, "default") as views:
            events = views.position.seq
        print(f"| {events:,} events | elapsed, s | CPU, s | events a second |")
        for name, (seconds, cpu) in costs.items():
            print(f"| {name} | {seconds:.1f} | {cpu:.1f} | {events / seconds:,.0f} |")
        print(f"Idle, it takes {idle_share(projector):.2f}% of a core.")


if __name__ == "__main__":
    main()
