"""Waits on batch logs with Muster's default settings, beside EASY backfilling's.

    python benchmarks/backfill.py FOLDER

FOLDER holds SWF logs and a reference.json with EASY's figures for each.
"""

import json
import statistics
import sys
from pathlib import Path

from speed.measure import MUSTER, run


def simulate(log: Path) -> dict[str, float]:
    summary: dict[str, float] = json.loads(run(*MUSTER, "simulate", log, "--json").output)["summary"]
    return summary


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder, ratios = Path(sys.argv[1]), []
    print("| log | jobs | mean bounded slowdown | of EASY's | widest jobs' p99 wait, s | of EASY's |")
    for name, known in json.loads((folder / "reference.json").read_text())["logs"].items():
        easy = known["easy"]
        if not easy["widest_p99_wait_s"]:
            continue  # Hardly any job waits in this log, so it compares nothing.
        summary = simulate(folder / name)
        slowdown, widest = summary["meanBoundedSlowdown"], summary["widestP99Wait"]
        ratios.append(slowdown / easy["mean_bounded_slowdown"])
        print(
            f"| {name} | {summary['jobs']:,} | {slowdown:.1f} | {ratios[-1]:.2f} "
            f"| {widest:,.0f} | {widest / easy['widest_p99_wait_s']:.2f} |",
            flush=True,
        )
    print(f"Geometric mean of the slowdowns, as a part of EASY's: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
