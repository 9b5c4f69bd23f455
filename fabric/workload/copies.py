"""One rank's operations, copied for other ranks. Copies share whatever they have in common."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from fabric.workload.trace import Kind, Operation

Change = Callable[[Operation], Operation]


class Original:
    def __init__(self, operations: Sequence[Operation]) -> None:
        self.operations = operations if isinstance(operations, list) else list(operations)
        self.collectives: dict[str, list[int]] = defaultdict(list)  # their positions, by group
        self.transfers: list[int] = []  # of sends and receives that have a peer
        for at, operation in enumerate(operations):
            if operation.kind.is_collective:
                self.collectives[operation.group].append(at)
            elif operation.kind in (Kind.SEND, Kind.RECV) and operation.peer is not None:
                self.transfers.append(at)
        self._regrouped: dict[tuple[str, str], list[Operation]] = {}
        self._lists: dict[tuple[tuple[str, str], ...], list[Operation]] = {(): self.operations}

    def copy(self, regroup: Mapping[str, tuple[str, Change]], redirect: Change) -> list[Operation]:
        """`regroup` has a new name and a change for each group that changes; one name always means one change."""
        key = tuple((old, new) for old, (new, _) in regroup.items())
        if (operations := self._lists.get(key)) is None:
            operations = list(self.operations)
            for old, (new, change) in regroup.items():
                if (old, new) not in self._regrouped:
                    self._regrouped[old, new] = [change(operations[at]) for at in self.collectives[old]]
                for at, operation in zip(self.collectives[old], self._regrouped[old, new], strict=True):
                    operations[at] = operation
            if not self.transfers:
                self._lists[key] = operations
        if self.transfers:
            operations = list(operations)
            for at in self.transfers:
                operations[at] = redirect(operations[at])
        return operations
