"""Streams a profile's JSON, keeping only what a replay needs."""

import re
import sys
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import ijson

from fabric.inputs.errors import InputError
from fabric.inputs.files import read_chunks
from fabric.inputs.units import MAX_TIME_PS
from fabric.workload.traces.common import PS_PER_US, Notes, checked_members, checked_rank
from fabric.workload.traces.kineto.recording import Call, Recording, Role, Span, Sync, Work

MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)

# The shorter names are those of profiles from before 2022.
_WORK = {"kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset"}
_CALLS = {"cuda_runtime", "cuda_driver", "runtime"}
_OPERATORS = {"cpu_op", "user_annotation", "operator"}
_KEPT = _WORK | _CALLS | _OPERATORS | {"cuda_sync"}

_COMMUNICATION_KERNEL = re.compile(r"(nccl|rccl|msccl)\w*Kernel|(multimem|_shot)_all_reduce|cross_device_reduce")
_COMMUNICATION_SPAN = re.compile(r"nccl:|record_param_comms$|(symm_mem|_C_custom_ar)::\w*all_reduce")
_ROLES = {
    "StreamWaitEvent": Role.WAIT,
    "StreamSynchronize": Role.STREAM_SYNC,
    "EventSynchronize": Role.EVENT_SYNC,
    "DeviceSynchronize": Role.DEVICE_SYNC,
    "CtxSynchronize": Role.DEVICE_SYNC,
}
_BULKY_ARGS = ("Call stack", "Concrete Inputs", "Input Strides", "Module Hierarchy")
# Rates that the profiler worked out by dividing by zero, which JSON cannot spell.
_NOT_FINITE = re.compile(r'":\s*-?(?:inf|nan|Infinity|NaN)(?=\s*[,}])')
_MAX_TIMESTAMP_US = 10**17


def read_recording(file: Path, notes: Notes) -> Recording:
    collector = _Collector(Recording(file), notes)
    for number, event in enumerate(_items(file, "traceEvents.item"), start=1):
        try:
            collector.take(event)
        except MALFORMED as error:
            raise InputError(f"{file}: event {number} is damaged ({explain(error)}); export the trace again") from None
    recording = collector.finish()
    try:
        _identify(recording, next(_items(file, "distributedInfo"), {}))
    except MALFORMED as error:
        raise InputError(f"{file}: distributedInfo is damaged ({explain(error)}); correct it") from None
    return recording


def explain(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"it has no {error}"
    return str(error) if isinstance(error, ValueError) else "a value has the wrong type"


def _items(file: Path, prefix: str) -> Iterator[Any]:
    # Numbers stay decimal: floats would round epoch times, and make the parser refuse 64-bit identifiers.
    try:
        yield from ijson.items(_StrictJson(file), prefix)
    except InputError:
        raise
    except (ijson.JSONError, ArithmeticError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{file}: the JSON is cut off or damaged ({reason}); export or copy it again") from None


class _StrictJson:
    """The file as the parser needs it: UTF-8, with finite numbers only."""

    def __init__(self, file: Path) -> None:
        self._pieces = _whole_values(file)

    def read(self, size: int) -> bytes:
        """A piece of whatever length; the parser asks for none only to learn the type."""
        return _NOT_FINITE.sub('":null', next(self._pieces, "")).encode() if size else b""


def _whole_values(file: Path) -> Iterator[str]:
    """The text in pieces that end after a comma, so that none ends inside a number."""
    held: list[str] = []
    for chunk in read_chunks(file):
        before, comma, after = chunk.rpartition(",")
        if comma:
            yield "".join((*held, before, comma))
            held.clear()
        held.append(after)
    yield "".join(held)


def _identify(recording: Recording, info: dict[str, Any]) -> None:
    if "rank" not in info:
        return
    recording.names_its_rank = True
    recording.world_size = checked_rank(info["world_size"] - 1) + 1
    recording.rank = checked_rank(info["rank"], recording.world_size)
    listed = info.get("pg_config") or []
    for group in listed if isinstance(listed, list) else []:
        if "pg_name" in group and isinstance(group.get("ranks"), list) and group["ranks"]:
            recording.listed_groups[str(group["pg_name"])] = checked_members(group["ranks"], recording.world_size)


def _picoseconds(time_us: Any) -> int:
    if isinstance(time_us, str):
        time_us = Decimal(time_us)
    if not -_MAX_TIMESTAMP_US < time_us < _MAX_TIMESTAMP_US:
        raise ValueError(f"{time_us} is not a time in microseconds")
    return int(time_us * PS_PER_US)


def _whole(value: Any) -> int:
    if not isinstance(value, int):
        raise ValueError(f"{value!r} is not a whole number")
    return value


@cache
def _role(call_name: str) -> Role:
    """CUDA's runtime, its driver and HIP differ only in the prefix."""
    return next((role for word, role in _ROLES.items() if word in call_name), Role.LAUNCH)


class _Collector:
    def __init__(self, recording: Recording, notes: Notes) -> None:
        self._recording = recording
        self._notes = notes
        self._steps: dict[str, tuple[int, int]] = {}
        self._first_ps, self._last_ps = _MAX_TIMESTAMP_US * PS_PER_US, -_MAX_TIMESTAMP_US * PS_PER_US

    def take(self, event: dict[str, Any]) -> None:
        category = str(event.get("cat")).lower()
        if event.get("ph") != "X" or category not in _KEPT:
            return
        name, args = sys.intern(event["name"]), event.get("args") or {}
        start_ps = _picoseconds(event["ts"])
        end_ps = start_ps + max(0, _picoseconds(event["dur"]))
        self._first_ps, self._last_ps = min(self._first_ps, start_ps), max(self._last_ps, end_ps)
        thread = sys.intern(str(event.get("tid")))
        if category in _OPERATORS:
            self._take_operator(Span(name, thread, start_ps, end_ps, args))
            return
        correlation = _whole(args.get("correlation", -1))
        if category in _CALLS:
            self._recording.calls.append(Call(name, _role(name), thread, start_ps, end_ps, correlation))
            return
        device = event.get("pid")
        stream = sys.intern(f"{device}:{args.get('stream', thread)}")
        if category in _WORK:
            communicates = category == "kernel" and bool(_COMMUNICATION_KERNEL.search(name))
            kept_args = args if communicates else None
            work = Work(name, category == "kernel", communicates, stream, start_ps, end_ps, correlation, kept_args)
            self._recording.works.append(work)
        else:
            source = _whole(args.get("wait_on_stream", -1))
            recorded_by = _whole(args.get("wait_on_cuda_event_record_corr_id", -1))
            event_stream = f"{device}:{source}" if min(source, recorded_by) >= 0 else None
            self._recording.syncs[correlation] = Sync(stream, event_stream, recorded_by)

    def _take_operator(self, span: Span) -> None:
        if span.name.startswith("ProfilerStep#"):
            self._steps[span.name] = span.start_ps, span.end_ps
        elif _COMMUNICATION_SPAN.match(span.name):
            span.args = {key: value for key, value in span.args.items() if key not in _BULKY_ARGS}
            self._recording.spans.append(span)
        elif span.name.startswith("gloo:"):
            self._notes.add("Collectives over gloo are not simulated; the time spent in them is kept as host time.")

    def finish(self) -> Recording:
        recording = self._recording
        if not recording.works:
            raise InputError(f"{recording.file}: has no GPU kernels; profile with ProfilerActivity.CUDA as well as CPU")
        if self._last_ps - self._first_ps > MAX_TIME_PS:
            raise InputError(f"{recording.file}: its events span over 30 days, so a ts is wrong; export it again")
        spans = list(self._steps.values()) or [(self._first_ps, self._last_ps)]
        recording.steps = len(spans)
        recording.start_ps = min(start_ps for start_ps, _ in spans)
        recording.end_ps = max(end_ps for _, end_ps in spans)
        if not self._steps:
            self._notes.add("The trace has no ProfilerStep marks, so all of it counts as one step.")
        recording.calls.sort(key=lambda call: (call.start_ps, call.correlation))
        recording.works.sort(key=lambda work: (work.start_ps, work.correlation))
        recording.spans.sort(key=lambda span: (span.start_ps, -span.end_ps))
        return recording
