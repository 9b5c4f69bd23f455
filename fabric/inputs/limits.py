"""The limits on a run, and the checks that refuse one before it is built. docs/limits.md lists them all."""

from fabric.inputs.errors import InputError
from fabric.inputs.memory import OPERATION_BYTES, Room, find_room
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


def check_count(count: float, limit: int, things: str, fix: str) -> None:
    if count > limit:
        raise InputError(f"{counted(count, things)} are over the limit of {limit:,}; {fix}")


def check_memory(needed_bytes: float, what: str, fix: str, room: Room | None = None) -> None:
    """`room` is what there was before any of it was taken; by default, what there is now."""
    if needed_bytes <= _TRIFLE_BYTES:
        return
    room = room or find_room()
    if needed_bytes > room.spare_bytes:
        raise InputError(
            f"{what} need about {format_size(float(f'{needed_bytes:.2g}'))}, and {room.bound} leaves "
            f"{format_size(float(f'{room.spare_bytes:.2g}'))}; {fix}"
        )


def check_items(count: float, limit: int, each_bytes: float, things: str, fix: str) -> None:
    """Against their limit, and against the memory."""
    check_count(count, limit, things, fix)
    check_memory(count * each_bytes, counted(count, things), fix)


def check_operations(operations: int, fix: str) -> None:
    check_items(operations, MAX_RUN_OPERATIONS, OPERATION_BYTES, "operations", fix)


def counted(count: float, things: str) -> str:
    return f"{count:,.0f} {things}" if count < 10**12 else f"{count:.2g} {things}"
