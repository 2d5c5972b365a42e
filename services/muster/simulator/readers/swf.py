"""The Standard Workload Format of the Parallel Workloads Archive: one job on each line, as 18 numbers."""

import re
from itertools import islice

from muster.model.base import microseconds
from muster.simulator.readers.source import ReadError, Source
from muster.simulator.workload import TimedInput, Workload

_FIELDS = 18
_MAX_PROCS = re.compile(r";\s*MaxProcs:\s*([0-9]{1,9})", re.IGNORECASE)


def recognises(source: Source) -> bool:
    records = (line.split() for line in islice(source.lines(), 1000) if line.strip() and not line.startswith(";"))
    first = next(records, [])
    return len(first) == _FIELDS and first[0].isdigit()


def read(source: Source, workload: Workload) -> None:
    processors, jobs = 0, []
    for number, line in enumerate(source.lines(), start=1):
        if found := _MAX_PROCS.match(line):
            processors = int(found[1])
        elif line.strip() and not line.startswith(";"):
            try:
                name, submit, _, run, width, _, _, _, estimate, _, _, user, group, *_ = map(float, line.split())
            except ValueError:
                raise ReadError(f"{source.where(number)}: a job is {_FIELDS} numbers") from None
            if submit < 0 or run <= 0 or width <= 0 or width > (processors or width):
                workload.skipped["it never ran, or is wider than MaxProcs"] += 1
            else:
                jobs.append((submit, int(name), run, int(width), max(estimate, run), int(user), int(group)))
    capacity = {"vcore": processors or max((job[3] for job in jobs), default=1)}
    workload.inputs.append(TimedInput.of(0, {"type": "node.add", "node": "machine", "capacity": capacity}))
    start = min((job[0] for job in jobs), default=0)
    for submit, name, run, width, limit, user, group in jobs:
        ask = {"ask": "job", "resources": {"vcore": width}, "duration": run, "timeLimit": limit}
        owner = {"user": f"u{user}", "groups": [f"g{group}"]}
        app = {"type": "app.submit", "app": str(name), **owner, "asks": [ask], "autoComplete": True}
        workload.inputs.append(TimedInput.of(microseconds(submit - start), app))
