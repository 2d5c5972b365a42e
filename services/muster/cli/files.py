"""The files that commands take, read with their warnings told on stderr."""

from pathlib import Path

from muster.cli.options import FILE, option, warn
from muster.cli.text import counted
from muster.model import limits
from muster.model.base import MusterError
from muster.model.config import ConfigError, Report, check_config
from muster.simulator.readers import read_workload
from muster.simulator.readers.source import read_source
from muster.simulator.workload import TimedInput

queues_option = option("--queues", type=FILE, help="A queues.yaml, put in force before all else.")
nodes_option = option("--nodes", type=FILE, help="The nodes: an openb node list, or a scenario of node.add lines.")


def check_queues(path: Path) -> tuple[str, Report]:
    # UTF-32 takes up to four times the room of the UTF-8 that the limit is for.
    text = read_source(path, limit=4 * limits.CONFIG_INPUT_BYTES).clean_text()
    return text, check_config(text)


def valid_queues(path: Path) -> str:
    text, report = check_queues(path)
    if report.faults:
        raise MusterError(f"{path}, {ConfigError(report.faults)}")
    for warning in report.warnings:
        warn(f"{path}, {warning}")
    return text


def load_inputs(file: Path, nodes: Path | None, queues: Path | None) -> list[TimedInput]:
    first = [_config_input(queues)] if queues else []
    workload = read_workload(file, nodes)
    for warning in workload.warnings:
        warn(warning)
    for reason, rows in workload.skipped.items():
        warn(f"skipped {counted(rows, 'row')}: {reason}")
    return first + workload.inputs


def _config_input(path: Path) -> TimedInput:
    config = TimedInput.of(0, {"type": "config.set", "config": valid_queues(path)})
    if len(config.payload) > limits.CONFIG_INPUT_BYTES:
        raise MusterError(f"{path} is past the limit of {limits.CONFIG_INPUT_BYTES // 1024} KiB once it is an input")
    return config
