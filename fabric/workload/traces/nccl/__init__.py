"""NCCL's debug log, and RCCL's: a line for each call, with no times."""

import re
from collections import Counter
from pathlib import Path

from fabric.inputs.errors import located
from fabric.workload.trace import Trace
from fabric.workload.traces.common import Notes
from fabric.workload.traces.describe import Description, Tally, describe_tallies
from fabric.workload.traces.nccl.communicators import Job
from fabric.workload.traces.nccl.launches import operations_of
from fabric.workload.traces.nccl.records import read_log

_LINE = re.compile(r"\d \[\d+\] [^\n]{0,80}NCCL INFO |NCCL INFO \w+: opCount ")


def recognises(_file: Path, head: str) -> bool:
    return "NCCL INFO" in head and bool(_LINE.search(head))


def read(path: Path, files: list[Path]) -> Trace:
    notes = Notes()
    log = read_log(path, files, notes)
    with located(path):
        job = Job(log, notes)
        ranks = operations_of(job, notes)
    return Trace(path, "nccl-log", job.world_size, ranks, job.groups(), assumptions=notes.sentences())


def describe(path: Path, files: list[Path]) -> Description:
    """Counts the records that are whole."""
    notes = Notes()
    log = read_log(path, files, notes)
    with located(path):
        job = Job(log, notes)
    tallies = {rank: Tally() for rank in job.gpus}
    empty = 0
    for rank, gpu in job.gpus.items():
        for call, count in Counter(gpu.calls).items():
            tallies[rank].add(call.kind, call.input_bytes * count, count)
            empty += 0 if call.input_bytes else count
    whole = sum(len(gpu.calls) for gpu in job.gpus.values())
    return describe_tallies(
        "nccl-log",
        job.world_size,
        tallies,
        notes.sentences(),
        groups={name: list(members) for name, members in job.groups().items()},
        records={"begun": whole + log.torn, "whole": whole, "empty": empty},
    )
