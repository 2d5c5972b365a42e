"""Events a second that the audit commands read. Usage: replay.py [JOBS]

It simulates that many jobs on a busy cluster, keeps the log on an embedded bus, and times each whole command.
"""

import json
import random
import sys
import tempfile
from pathlib import Path

from speed.measure import MUSTER, run

NODES = "200x cpu=64,memory=256Gi"


def write_scenario(path: Path, jobs: int) -> None:
    chance = random.Random(0)
    with path.open("w") as file:
        for number in range(jobs):
            size = {"cpu": chance.choice([1, 4, 16, 32]), "memory": "8Gi"}
            ask = {"ask": "main", "resources": size, "duration": chance.randint(60, 1700)}
            owner = {"user": f"user{number % 50}", "queue": f"root.team{number % 10}"}
            submission = {"at": number, "type": "app.submit", "app": f"job{number}", "autoComplete": True}
            print(json.dumps(submission | owner | {"asks": [ask]}), file=file)


def main(jobs: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        scenario, bus, lines, container = (Path(name, file) for file in ("s.jsonl", "bus", "log.jsonl", "log.avro"))
        write_scenario(scenario, jobs)
        run(*MUSTER, "simulate", scenario, "--nodes", NODES, "--bus", bus, "--json")
        events = json.loads(run(*MUSTER, "export", lines, "--bus", bus, "--json").output)["records"]
        print(f"{events:,} events")
        for label, arguments in {
            "replay": ["replay", "--json", "--bus", bus],
            "replay --verify": ["replay", "--verify", "--bus", bus],
            "whatif": ["whatif", "--json", "--bus", bus],
            "export, JSON Lines": ["export", lines, "--bus", bus],
            "export, Avro": ["export", container, "--bus", bus],
            "replay of JSON Lines": ["replay", "--json", "--bus", lines],
            "replay of Avro": ["replay", "--json", "--bus", container],
        }.items():
            print(f"{label:22}{events / run(*MUSTER, *arguments).seconds:10,.0f} events/s")
        for file in (lines, container):
            print(f"{file.name:22}{file.stat().st_size / events:10,.0f} bytes/event")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 60_000)
