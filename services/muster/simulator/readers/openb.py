"""Alibaba's GPU cluster trace of 2023, known as openb: one CSV file of nodes, and one of pods."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from muster.model import limits
from muster.model.base import SECOND, shorten
from muster.model.quantities import DEVICE, GPU, MEMORY, VCORE
from muster.simulator.readers.source import ReadError, Source
from muster.simulator.readers.table import Header, Row, Skip, find_header, read_rows
from muster.simulator.workload import TimedInput, Workload

T = TypeVar("T")

USER = "openb"
"""The trace has no users."""
ASK = "pod"

_NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu")
_POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
_TIME_COLUMNS = ("creation_time", "deletion_time", "scheduled_time")
_PRIORITIES = {"": 0, "be": 0, "burstable": 1, "ls": 2, "guaranteed": 2}


class _Pod(NamedTuple):
    name: str
    resources: dict[str, str]
    priority: int
    names_models: bool
    created: int = 0
    duration: int | None = None
    never_scheduled: bool = False


def recognises_nodes(source: Source) -> bool:
    return find_header(source, _NODE_COLUMNS) is not None


def recognises_pods(source: Source) -> bool:
    return find_header(source, _POD_COLUMNS) is not None


def read_nodes(source: Source, workload: Workload) -> None:
    header = find_header(source, _NODE_COLUMNS)
    assert header is not None
    workload.inputs += _convert(source, header, _NODE_COLUMNS, _node, workload.skipped)


def read_pods(source: Source, workload: Workload) -> None:
    header = find_header(source, _POD_COLUMNS)
    assert header is not None
    if any(column in header.columns for column in _TIME_COLUMNS):
        pods = list(_convert(source, header, _POD_COLUMNS + _TIME_COLUMNS, _timed_pod, workload.skipped))
    else:
        pods = list(_convert(source, header, _POD_COLUMNS, _pod, workload.skipped))
        workload.warnings.append(f"{source.path} has no times: every pod is submitted at 0, and never ends")
    start = min((pod.created for pod in pods), default=0)
    for pod in pods:
        workload.inputs += _submission(pod, (pod.created - start) * SECOND)
    if count := sum(pod.never_scheduled for pod in pods):
        workload.warnings.append(
            f"{source.path}: {count:,} of the pods were never scheduled: each runs for as long as it existed"
        )
    if count := sum(pod.names_models for pod in pods):
        workload.warnings.append(
            f"{source.path}: {count:,} of the pods have a gpu_spec, which is left out: they may get any GPU model"
        )


def _convert(
    source: Source, header: Header, columns: Sequence[str], convert: Callable[[Row], T], skipped: Counter[str]
) -> Iterator[T]:
    for row in read_rows(source, header, columns, skipped):
        try:
            yield convert(row)
        except Skip as reason:
            skipped[str(reason)] += 1


def _node(row: Row) -> TimedInput:
    name = row.required("sn")
    capacity = _resources(row, (row.whole_if_given("gpu") or 0) * DEVICE)
    attributes = {"model": model} if (model := row.text("model")) else {}
    return TimedInput.of(0, {"type": "node.add", "node": name, "capacity": capacity, "attributes": attributes})


def _pod(row: Row) -> _Pod:
    name = row.required("name")
    devices = row.whole_if_given("num_gpu") or 0
    resources = _resources(row, devices * row.whole("gpu_milli") if devices else 0)
    if not resources:
        raise Skip("asks for nothing")
    qos = row.text("qos")
    if qos.lower() not in _PRIORITIES:
        raise ReadError(f"{row.where}: qos is {shorten(qos)!r}: write LS, Guaranteed, Burstable or BE")
    return _Pod(name, resources, _PRIORITIES[qos.lower()], names_models=bool(row.text("gpu_spec")))


def _timed_pod(row: Row) -> _Pod:
    pod, created = _pod(row), row.whole("creation_time")
    deleted, scheduled = row.whole_if_given("deletion_time"), row.whole_if_given("scheduled_time")
    if max(created, deleted or 0) > limits.SPAN_SECONDS:
        raise ReadError(f"{row.where}: a time is past the limit of 100 years: times are in seconds")
    if deleted is None:
        return pod._replace(created=created)
    if scheduled is None:
        return pod._replace(created=created, duration=max(deleted - created, 0), never_scheduled=True)
    if deleted < scheduled:
        raise Skip("deleted before it was scheduled")
    return pod._replace(created=created, duration=deleted - scheduled)


def _resources(row: Row, gpu_thousandths: int) -> dict[str, str]:
    millicores, mebibytes = row.whole("cpu_milli"), row.whole("memory_mib")
    devices, share = divmod(gpu_thousandths, DEVICE)
    amounts = (
        (VCORE, millicores, f"{millicores}m"),
        (MEMORY, mebibytes, f"{mebibytes}Mi"),
        (GPU, gpu_thousandths, f"{devices}.{share:03}".rstrip("0").rstrip(".")),
    )
    return {resource: quantity for resource, amount, quantity in amounts if amount}


def _submission(pod: _Pod, at: int) -> tuple[TimedInput, TimedInput]:
    ask = {"type": "ask.add", "app": pod.name, "ask": ASK, "resources": pod.resources, "priority": pod.priority}
    return (
        TimedInput.of(at, {"type": "app.submit", "app": pod.name, "user": USER, "autoComplete": True}),
        TimedInput.of(at, ask if pod.duration is None else ask | {"duration": pod.duration}),
    )
