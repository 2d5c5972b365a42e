"""Workload files, told apart by their content. A new format is a module here and a line in FORMATS."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from muster.simulator.assembly import Setting, assemble
from muster.simulator.readers import job_table, openb, sacct, scenario, swf
from muster.simulator.readers.columns import PRESETS
from muster.simulator.readers.source import ReadError, Source, read_source
from muster.simulator.readers.yarn import nodes as yarn_nodes
from muster.simulator.readers.yarn import rumen, sls, synth
from muster.simulator.trace import Reading, Trace
from muster.simulator.workload import Workload

__all__ = ["FORMATS", "ReadError", "read_nodes", "read_trace", "read_workload"]


class Format(NamedTuple):
    recognises: Callable[[Source, Reading], bool]
    read: Callable[[Source, Reading, Trace], None]
    lists_nodes: bool = False


FORMATS = {
    "scenario": Format(scenario.recognises, scenario.read, lists_nodes=True),
    "synth": Format(synth.recognises, synth.read),
    "rumen": Format(rumen.recognises, rumen.read),
    "sls": Format(sls.recognises, sls.read),
    "sls-nodes": Format(yarn_nodes.recognises, yarn_nodes.read, lists_nodes=True),
    "sacct": Format(sacct.recognises, sacct.read),
    "openb": Format(openb.recognises_pods, openb.read_pods),
    "openb-nodes": Format(openb.recognises_nodes, openb.read_nodes, lists_nodes=True),
    **{name: Format(partial(job_table.recognises_preset, name), job_table.read) for name in PRESETS},
    "csv": Format(job_table.recognises, job_table.read),
    "swf": Format(swf.recognises, swf.read),
}
"""In the order in which they are tried."""

_AS_IT_IS = Reading()


def read_trace(path: Path, reading: Reading = _AS_IT_IS) -> Trace:
    source = read_source(path)
    name = reading.format or ("csv" if "=" in reading.columns else _recognise(source, reading))
    if name is None and sacct.lacks_only_its_header(source):
        raise ReadError(f"{path} looks like sacct's output without a header: give --columns JobID,User,Submit,…")
    if name is None:
        raise ReadError(
            f"{path} is not a scenario, nor a trace that Muster knows: for any other table, say which column is which, "
            "as in --columns submit=created,duration=seconds,cpu=cores"
        )
    return _read(source, reading, name)


def read_nodes(path: Path) -> Trace:
    source = read_source(path)
    name = _recognise(source, _AS_IT_IS)
    if name not in ("sls", "synth") and not (name and FORMATS[name].lists_nodes):
        raise ReadError(f"{path} is not a scenario of node.add lines, nor an SLS node file, nor an openb node list")
    listed = _read(source, _AS_IT_IS, name)
    return Trace(name, nodes=listed.nodes + listed.inputs, skipped=listed.skipped, warnings=listed.warnings)


def read_workload(path: Path, nodes: Path | None = None) -> Workload:
    """All of a file's inputs, with nothing made up: no cluster unless a file states one."""
    trace = read_trace(path)
    if nodes is None:
        return assemble(trace, Setting())
    listed = read_nodes(nodes)
    trace.skipped += listed.skipped
    trace.warnings += listed.warnings
    return assemble(trace, Setting(nodes=listed.nodes))


def _recognise(source: Source, reading: Reading) -> str | None:
    return next((name for name, known in FORMATS.items() if known.recognises(source, reading)), None)


def _read(source: Source, reading: Reading, name: str) -> Trace:
    trace = Trace(name)
    FORMATS[name].read(source, reading, trace)
    if not (trace.inputs or trace.jobs or trace.yarn_jobs or (trace.nodes and FORMATS[name].lists_nodes)):
        trace.warnings.append(f"{source.path} gave no inputs")
    return trace
