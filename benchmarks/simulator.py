"""The time and memory that `muster simulate` takes for a batch log, and for a tenth of its jobs.

    python benchmarks/simulator.py FOLDER

FOLDER holds CTC-SP2-1996-3.1-cln.swf.gz of the Parallel Workloads Archive, in itself or in a folder below.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

from speed.measure import MUSTER, heading, row, run

LOG = "CTC-SP2-1996-3.1-cln.swf.gz"


def first_tenth(log: Path, folder: Path) -> Path:
    lines = gzip.decompress(log.read_bytes()).splitlines(keepends=True)
    header = [line for line in lines if line.startswith(b";")]
    jobs = [line for line in lines if not line.startswith(b";")]
    (folder / "tenth.swf").write_bytes(b"".join(header + jobs[: len(jobs) // 10]))
    return folder / "tenth.swf"


def main() -> None:
    if len(sys.argv) != 2 or not (log := next(Path(sys.argv[1]).rglob(LOG), None)):
        sys.exit(__doc__)
    heading("Simulating a batch log", ["jobs", "elapsed, s", "CPU, s", "peak memory, MB", "CPU for a job, µs"])
    with tempfile.TemporaryDirectory() as folder:
        for trace in (first_tenth(log, Path(folder)), log):
            cost = run(*MUSTER, "simulate", trace, "--json")
            jobs = json.loads(cost.output)["summary"]["jobs"]
            row(jobs, cost.seconds, cost.cpu_seconds, cost.megabytes, 1e6 * cost.cpu_seconds / jobs)


if __name__ == "__main__":
    main()
