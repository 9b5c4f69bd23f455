"""Refuses a workload that would not fit in memory, before it is made."""

import os

from fabric.inputs.errors import InputError
from fabric.inputs.units import format_size

_BYTES_PER_OPERATION = 300  # at the peak of set-up


def check_memory(needed_bytes: float, what: str, fix: str) -> None:
    if needed_bytes > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise InputError(
            f"{what} need about {format_size(needed_bytes)}, which is more than this machine's memory; {fix}"
        )


def check_operations(operations: int, fix: str) -> None:
    check_memory(operations * _BYTES_PER_OPERATION, f"{operations:,} operations", fix)
