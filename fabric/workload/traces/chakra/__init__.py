"""Chakra execution traces: a protobuf file for each rank, and perhaps a file of groups."""

import re
from pathlib import Path

from fabric.workload.trace import Trace

_CONTROL_CHARACTERS = re.compile(r"[\x01-\x08\x10-\x19]")  # field numbers and node types; text has none


def recognises(file: Path, head: str) -> bool:
    if not _CONTROL_CHARACTERS.search(head) and "\0" not in head:
        return False
    from fabric.workload.traces.chakra.nodes import starts_with_nodes  # loads protobuf

    return starts_with_nodes(file)


def read(path: Path, files: list[Path]) -> Trace:
    from fabric.workload.traces.chakra.job import read_job

    return read_job(path, files)
