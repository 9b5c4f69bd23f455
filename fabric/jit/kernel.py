"""What kernels are written with: three decorators, and the few machine operations that Python lacks."""

from collections.abc import Callable
from typing import Any, TypeVar

from fabric.jit.records import Record, Table

F = TypeVar("F", bound=Callable[..., Any])

INLINE, PLAIN, RARE = range(3)
KERNELS: dict[Callable[..., Any], int] = {}  # each kernel, and which of those it is


def kernel(function: F) -> F:
    """Compile the function once, for the types it is annotated with. It may not allocate."""
    KERNELS[function] = PLAIN
    return function


def inline(function: F) -> F:
    """A kernel that is copied into its callers: for short ones on the hot path."""
    KERNELS[function] = INLINE
    return function


def rare(function: F) -> F:
    """A kernel that most packets never reach. It stays out of its callers, whose hot code then lies together."""
    KERNELS[function] = RARE
    return function


def choose(condition: bool, if_true: int, if_false: int) -> int:
    """A conditional move, for choices that the branch predictor cannot learn."""
    return if_true if condition else if_false


def prefetch(table: Table[Any], index: int) -> None:
    """Start loading a row. The index may be out of range."""
    raise NotImplementedError("compiled code only")


def prefetch_whole(table: Table[Any], index: int) -> None:
    """Likewise, for a row that may lie in several cache lines."""
    raise NotImplementedError("compiled code only")


def lowest_bit(value: int) -> int:
    """The position of the lowest set bit."""
    return int(value & -value).bit_length() - 1


def highest_bit(value: int) -> int:
    return int(value).bit_length() - 1


def address_of(table: Table[Any], first: int, count: int) -> int:
    """Of so many rows, for a policy to use. Bounds checks cover them all."""
    raise NotImplementedError("compiled code only")


def call_function(address: int, argument: Record) -> int:
    """Call the C function `int32 f(void *)`."""
    raise NotImplementedError("compiled code only")


def atomic_load(table: Table[int], index: int) -> int:
    raise NotImplementedError("compiled code only")


def atomic_add(table: Table[int], index: int, amount: int) -> int:
    """Returns the value before."""
    raise NotImplementedError("compiled code only")


def atomic_replace(table: Table[int], index: int, expected: int, value: int) -> bool:
    """Store `value` if the cell holds `expected`; returns whether it did."""
    raise NotImplementedError("compiled code only")
