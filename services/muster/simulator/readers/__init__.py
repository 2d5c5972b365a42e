"""Workload files, told apart by their content. A new format is a module here and a line in FORMATS."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from muster.simulator.readers import openb, scenario, swf
from muster.simulator.readers.source import ReadError, Source, read_source
from muster.simulator.workload import Workload

__all__ = ["FORMATS", "ReadError", "read_workload"]


class Format(NamedTuple):
    description: str
    recognises: Callable[[Source], bool]
    read: Callable[[Source, Workload], None]
    """Adds the file's inputs to the workload, in the file's order."""
    lists_nodes: bool


FORMATS = (
    Format("a scenario (one JSON input on each line)", scenario.recognises, scenario.read, lists_nodes=True),
    Format("an SWF log", swf.recognises, swf.read, lists_nodes=False),
    Format("an openb pod list (CSV)", openb.recognises_pods, openb.read_pods, lists_nodes=False),
    Format("an openb node list (CSV)", openb.recognises_nodes, openb.read_nodes, lists_nodes=True),
)


def read_workload(path: Path, nodes: Path | None = None) -> Workload:
    """At equal times the inputs of `nodes` come first."""
    workload = Workload()
    if nodes is not None:
        _read(nodes, [known for known in FORMATS if known.lists_nodes], workload)
    _read(path, FORMATS, workload)
    workload.inputs.sort(key=attrgetter("at"))
    return workload


def _read(path: Path, formats: Sequence[Format], workload: Workload) -> None:
    source = read_source(path)
    found = next((known for known in formats if known.recognises(source)), None)
    if found is None:
        raise ReadError(f"{path} is not {', nor '.join(known.description for known in formats)}")
    before = len(workload.inputs)
    found.read(source, workload)
    if len(workload.inputs) == before:
        workload.warnings.append(f"{path} gave no inputs")
