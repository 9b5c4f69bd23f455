"""PyTorch profiler (Kineto) traces: a JSON file for each rank."""

import re
from pathlib import Path

from fabric.inputs.errors import InputError
from fabric.inputs.units import PS_PER_S
from fabric.workload.trace import Operation, Trace
from fabric.workload.traces.common import Groups, Notes, claim_rank

_KEYS = re.compile(r'"(traceEvents|distributedInfo|deviceProperties)"\s*:')


def recognises(_file: Path, head: str) -> bool:
    return head.lstrip().startswith("{") and bool(_KEYS.search(head))


def read(path: Path, files: list[Path]) -> Trace:
    # Imported here so that recognising a format does not load the JSON parser.
    from fabric.workload.traces.kineto.events import read_recording
    from fabric.workload.traces.kineto.graph import build_graph
    from fabric.workload.traces.kineto.transfers import attach_transfers

    notes, groups = Notes(), Groups()
    file_of: dict[int, Path] = {}
    ranks: dict[int, list[Operation]] = {}
    world_size = steps = 0
    starts_ps, ends_ps = [], []
    for file in files:
        recording = read_recording(file, notes)
        claim_rank(file_of, recording.rank, file)
        if world_size not in (0, recording.world_size):
            raise InputError(
                f"{file}: is from a job of {recording.world_size} ranks, and {files[0].name} from one of "
                f"{world_size}; give each job a folder of its own"
            )
        attach_transfers(recording, groups, notes)
        ranks[recording.rank] = build_graph(recording, notes)
        world_size, steps = recording.world_size, max(steps, recording.steps)
        starts_ps.append(recording.start_ps)
        ends_ps.append(max(recording.end_ps, *(work.end_ps for work in recording.works)))
    if len(ranks) > 1:
        notes.add(
            "All ranks start together. Profilers start at different moments, so the recorded step counts from "
            "the last rank's start to the last rank's end."
        )
    step_s = (max(ends_ps) - max(starts_ps)) / steps / PS_PER_S
    return Trace(
        path, "kineto", world_size, dict(sorted(ranks.items())), groups.members, steps, step_s, notes.sentences()
    )
