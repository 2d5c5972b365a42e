"""The time and memory that `muster simulate` takes for a batch log, and for a tenth of its jobs.

    python benchmarks/simulator.py FOLDER

FOLDER holds CTC-SP2-1996-3.1-cln.swf.gz of the Parallel Workloads Archive, in itself or in a folder below.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

LOG = "CTC-SP2-1996-3.1-cln.swf.gz"


class Cost(NamedTuple):
    jobs: int
    seconds: float
    cpu_seconds: float
    megabytes: float


def simulate(log: Path) -> Cost:
    command = [sys.executable, "-m", "muster", "simulate", str(log), "--json"]
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{log.name} could not be simulated")
        output.seek(0)
        jobs = json.load(output)["summary"]["jobs"]
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(jobs, seconds, usage.ru_utime + usage.ru_stime, peak / 1e6)


def first_tenth(log: Path, folder: Path) -> Path:
    lines = gzip.decompress(log.read_bytes()).splitlines(keepends=True)
    header = [line for line in lines if line.startswith(b";")]
    jobs = [line for line in lines if not line.startswith(b";")]
    (folder / "tenth.swf").write_bytes(b"".join(header + jobs[: len(jobs) // 10]))
    return folder / "tenth.swf"


def main() -> None:
    if len(sys.argv) != 2 or not (log := next(Path(sys.argv[1]).rglob(LOG), None)):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        tenth, whole = simulate(first_tenth(log, Path(folder))), simulate(log)
    print("| jobs | elapsed, s | CPU, s | peak memory, MB |")
    for cost in (tenth, whole):
        print(f"| {cost.jobs:,} | {cost.seconds:.1f} | {cost.cpu_seconds:.1f} | {cost.megabytes:.0f} |")
    print(
        f"{whole.jobs / tenth.jobs:.1f} times the jobs took {whole.cpu_seconds / tenth.cpu_seconds:.1f} times the CPU."
    )


if __name__ == "__main__":
    main()
