"""The limits on a run, and the checks that refuse one before it is built. docs/reference/limits.md lists them all."""

import os
import resource
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fabric.inputs.errors import InputError
from fabric.inputs.units import PS_PER_S, format_size

MAX_LINK_DELAY_PS = 10 * PS_PER_S
MAX_ROUTED_SWITCHES = 10**4  # by table
MAX_PORT_CHANGES = 10**7  # by faults
MAX_RUN_RANKS = 10**7
MAX_FLOWS = 10**8
# The engines number these in 32 bits, with a few entries for each.
MAX_RUN_OPERATIONS = MAX_PASSES = 5 * 10**8
MAX_CONNECTIONS = 25 * 10**7
MAX_COLLECTIVES = 10**8
MAX_PACKETS = MAX_MESSAGES = 10**11  # days of CPU time
MAX_CLUSTER_JOBS = 10**6
MAX_CHECKPOINTS = 10**7
MAX_CLUSTER_YEARS = 100  # the scheduler's clock is a float, and then still tells microseconds apart
MAX_CLUSTER_TIME_S = MAX_CLUSTER_YEARS * 365.25 * 86_400

_TRIFLE_BYTES = 2**22  # not worth asking the system about

# Memory at the peak of a run, from its set-up to its summary.
PORT_BYTES = 640
ROUTE_CELL_BYTES, ROUTE_CELL_BUILDING_BYTES = 6, 10
PORT_CHANGE_BYTES = 250
RANK_BYTES = 300
FLOW_BYTES = 750
OPERATION_BYTES = 260
SLOWDOWN_BYTES = 24  # of a rank in an iteration, under jitter
WRITTEN_OPERATION_BYTES = 350  # one that no other rank shares, as an object
PASS_BYTES, WRITTEN_PASS_BYTES = 170, 420  # of an algorithm: as a row, and where each is first written in Python
CONNECTION_BYTES = 1250  # with a message in progress, and room for the pools to grow
COLLECTIVE_BYTES = 135  # a collective or an iteration, in the results
ROW_BYTES = 390  # of a message, in its table
CLUSTER_JOB_BYTES, CHECKPOINT_BYTES = 4000, 2000

_SYSTEM = Path("/")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_CGROUP_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller: version 2 names none


def check_count(count: float, limit: int, things: str, fix: str) -> None:
    if count > limit:
        raise InputError(f"{_counted(count, things)} are over the limit of {limit:,}; {fix}")


def check_memory(needed_bytes: float, what: str, fix: str, budget: "MemoryBudget | None" = None) -> None:
    """`budget` is what there was before any of it was taken; by default, what there is now."""
    if needed_bytes <= _TRIFLE_BYTES:
        return
    budget = budget or memory_budget()
    if needed_bytes > budget.spare_bytes:
        raise InputError(
            f"{what} need about {format_size(float(f'{needed_bytes:.2g}'))}, and {budget.bound} leaves "
            f"{format_size(float(f'{budget.spare_bytes:.2g}'))}; {fix}"
        )


def check_items(count: float, limit: int, each_bytes: float, things: str, fix: str) -> None:
    """Against their limit, and against the memory."""
    check_count(count, limit, things, fix)
    check_memory(count * each_bytes, _counted(count, things), fix)


def check_operations(operations: int, fix: str) -> None:
    check_items(operations, MAX_RUN_OPERATIONS, OPERATION_BYTES, "operations", fix)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # a container's limit, which reads "max" if there is none
        quota, period = (_SYSTEM / "sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, int(quota) // int(period))
    return max(cores, 1)


class MemoryBudget(NamedTuple):
    spare_bytes: int
    bound: str  # what sets it, in words


def memory_budget() -> MemoryBudget:
    """What other processes hold is not counted, since they may let go of it."""
    mapped_bytes, resident_bytes, data_bytes = _held_bytes()
    budgets = [MemoryBudget(os.sysconf("SC_PHYS_PAGES") * _PAGE_BYTES - resident_bytes, "this machine's memory")]
    budgets += [
        MemoryBudget(most - resident_bytes, "this job's or container's memory limit") for most in _cgroup_limits_bytes()
    ]
    for kind, held_bytes, flag in ((resource.RLIMIT_AS, mapped_bytes, "v"), (resource.RLIMIT_DATA, data_bytes, "d")):
        if (most := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            budgets.append(MemoryBudget(most - held_bytes, f"the memory limit of ulimit -{flag}"))
    spare_bytes, bound = min(budgets)
    return MemoryBudget(max(spare_bytes, 0), bound)


def _held_bytes() -> tuple[int, int, int]:
    """Mapped, resident, and data. Only Linux says."""
    with suppress(OSError):
        pages = [int(count) for count in (_SYSTEM / "proc/self/statm").read_text().split()]
        return pages[0] * _PAGE_BYTES, pages[1] * _PAGE_BYTES, pages[5] * _PAGE_BYTES
    return 0, 0, 0


def _cgroup_limits_bytes() -> list[int]:
    """Of its group and all above: Slurm limits a job, and runs it in a group below. A container sees its own on top."""
    lines, limits = [], []
    with suppress(OSError):
        lines = (_SYSTEM / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    for _, controllers, path in (line.split(":", 2) for line in lines if line.count(":") >= 2):
        group = Path(path.lstrip("/"))
        for controller in _CGROUP_FILES.keys() & controllers.split(","):
            for folder in (group, *group.parents):
                file = _SYSTEM / "sys/fs/cgroup" / controller / folder / _CGROUP_FILES[controller]
                with suppress(OSError, ValueError):  # it reads "max" if there is none
                    limits.append(int(file.read_text()))
    return limits


def _counted(count: float, things: str) -> str:
    return f"{count:,.0f} {things}" if count < 10**12 else f"{count:.2g} {things}"
