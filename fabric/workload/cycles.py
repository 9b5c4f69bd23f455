"""Names the operations that wait on each other in a circle."""

from collections.abc import Callable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from fabric.inputs.errors import InputError

_MOST_SHOWN = 8


def check_acyclic(rank: int, after: Mapping[int, Iterable[int]], describe: Callable[[int], str]) -> None:
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        cycle = [describe(each) for each in reversed(error.args[1])]
        shown = cycle if len(cycle) <= _MOST_SHOWN else [*cycle[: _MOST_SHOWN - 2], "...", cycle[-1]]
        raise InputError(f"on rank {rank}, {' waits on '.join(shown)}; remove one of those dependencies") from None
