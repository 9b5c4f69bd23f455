"""GOAL, the schedules of LogGOPSim: each rank's sends, receives and calculations, and what each requires."""

import re
from pathlib import Path

from fabric.inputs.errors import located
from fabric.inputs.text import tidied
from fabric.workload.trace import Kind, Trace
from fabric.workload.traces.common import Notes, only_file
from fabric.workload.traces.describe import Description, Tally, describe_tallies

_COMMENT = re.compile(r"(?://|#)[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_START = re.compile(r"\s*(num_ranks\s+\d|rank\s+\d+\s*\{)", re.IGNORECASE)


def recognises(_file: Path, head: str) -> bool:
    return bool(_START.match(_COMMENT.sub("", tidied(head))))


def read(path: Path, files: list[Path]) -> Trace:
    # Imported here so that recognising a format does not load the kernels.
    from fabric.workload.traces.goal.blocks import read_blocks
    from fabric.workload.traces.goal.rehearsal import rehearse

    notes = Notes()
    file = only_file(path, files, "a GOAL schedule")
    blocks = sorted(read_blocks(file, notes), key=lambda block: block.rank)
    with located(file):
        ranks = rehearse(blocks, notes)
    return Trace(path, "goal", len(ranks), dict(enumerate(ranks)), assumptions=notes.sentences())


def describe(path: Path, files: list[Path]) -> Description:
    """Holds one rank at a time."""
    from fabric.workload.traces.goal.blocks import read_blocks

    notes = Notes()
    tallies: dict[int, Tally] = {}
    dependencies = {"requires": 0, "irequires": 0}
    for block in read_blocks(only_file(path, files, "a GOAL schedule"), notes):
        tallies[block.rank] = tally = Tally()
        for kind in (Kind.SEND, Kind.RECV, Kind.COMPUTE):
            amounts = block.amounts[block.kinds == kind]
            tally.add(kind, amounts.sum(dtype=object), len(amounts))
        on_start = int(block.on_start.sum())
        dependencies["irequires"] += on_start
        dependencies["requires"] += len(block.on_start) - on_start
    return describe_tallies("goal", len(tallies), tallies, notes.sentences(), dependencies=dependencies)
