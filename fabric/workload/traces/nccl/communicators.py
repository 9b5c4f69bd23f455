"""Joins the GPUs' ends of each communicator, and numbers the job's ranks."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from fabric.workload.scaling.grid import divisors
from fabric.workload.traces.common import Notes, check_memberships
from fabric.workload.traces.nccl.records import Gpu, Handle, Log, Process


@dataclass(eq=False)
class Communicator:
    number: int
    handles: list[Handle]
    members: tuple[int, ...] | None = None  # global ranks; None if the log does not show them
    group: str = ""


class Job:
    def __init__(self, log: Log, notes: Notes) -> None:
        self.log, self._notes = log, notes
        self.second_run: str | None = None  # what shows that the log is of several runs
        gpus = sorted(log.gpus.values(), key=_place)
        self.rank_of = self._ranks_from_widest(gpus) or self._ranks_by_place(gpus)
        self.gpus = {self.rank_of[gpu]: gpu for gpu in sorted(gpus, key=self.rank_of.__getitem__)}
        self.world_size = max(len(gpus), *(handle.size for gpu in gpus for handle in gpu.handles))
        self.communicators = [
            Communicator(number, handles)
            for number, handles in enumerate(
                each for each in _joined(list(self.gpus.values())) if any(handle.last_launch for handle in each)
            )
        ]
        self.communicator_of = {handle: each for each in self.communicators for handle in each.handles}
        check_memberships(sum(each.handles[0].size for each in self.communicators))
        everyone: tuple[int, ...] | None = tuple(range(self.world_size))
        for each in self.communicators:
            each.members = self._members(each.handles)
            if everyone and each.members == everyone:
                everyone = None  # only one communicator can be the group with no name
            else:
                each.group = f"communicator {each.number}"

    def groups(self) -> dict[str, tuple[int, ...]]:
        return {each.group: each.members for each in self.communicators if each.group and each.members}

    def _ranks_from_widest(self, gpus: list[Gpu]) -> dict[Gpu, int] | None:
        widest = max(handle.size for gpu in gpus for handle in gpu.handles)
        for handles in _joined(gpus):
            ranks = {handle.gpu: handle.rank for handle in handles if handle.rank is not None}
            if handles[0].size == widest and len(ranks) == len(gpus):
                return ranks
        return None

    def _ranks_by_place(self, gpus: list[Gpu]) -> dict[Gpu, int]:
        self._notes.add(
            "No Init line shows a communicator of all the GPUs, so they are numbered by host name and device, and "
            "taken for one job."
        )
        users: dict[Hashable, Process] = {}
        for gpu in gpus:
            own = gpu.process
            if gpu.bus_id and (first := users.setdefault((own.host, gpu.device, gpu.bus_id), own)) is not own:
                self.second_run = f"the processes {first.pid} and {own.pid} both use GPU {gpu.device} of {own.host}"
                self._notes.add(f"The log seems to be of several runs, since {self.second_run}.")
                break
        return {gpu: rank for rank, gpu in enumerate(gpus)}

    def _members(self, handles: list[Handle]) -> tuple[int, ...] | None:
        size = handles[0].size
        known = {each.rank: self.rank_of[each.gpu] for each in handles if each.rank is not None}
        if not handles[0].is_identified and 1 < size < self.world_size and known:
            self._notes.add("The log has no commId, so communicators are matched by size and order of creation.")
        if len(known) == size:
            return tuple(known[rank] for rank in range(size))
        if size == 1:
            return (self.rank_of[handles[0].gpu],)
        if size == self.world_size and all(rank == own for own, rank in known.items()):
            return tuple(range(size))
        fits = _regular_groups(known, size, self.world_size)
        if len(fits) == 1:
            self._notes.add("Where a communicator's ranks are not all in the log, they are taken to be evenly spaced.")
            return tuple(fits[0])
        self._notes.add("The log does not show the members of every communicator, so it cannot be replayed.")
        return None


def _place(gpu: Gpu) -> tuple[str, int, str]:
    host = re.sub(r"\d+", lambda digits: digits[0].zfill(12), gpu.process.host)
    return host, gpu.device, gpu.process.pid.zfill(12)


def _joined(gpus: list[Gpu]) -> list[list[Handle]]:
    """The handles of each communicator. Of those that look alike, the n-th to claim each rank belong together."""
    claims: Counter[Hashable] = Counter()
    joined: dict[Hashable, list[Handle]] = defaultdict(list)
    for gpu in gpus:
        for handle in gpu.handles:
            claims[handle.communicator, handle.rank] += handle.rank is not None
            joined[handle.communicator, claims[handle.communicator, handle.rank]].append(handle)
    return list(joined.values())


def _regular_groups(known: dict[int, int], size: int, world_size: int) -> list[range]:
    """The rows of a grid of ranks that have the known members in their places."""
    fits = []
    for stride in divisors(world_size // size) if world_size % size == 0 else ():
        firsts = {rank - own * stride for own, rank in known.items()}
        if len(firsts) == 1:
            [first] = firsts
            if first >= 0 and first // stride % size == 0:
                fits.append(range(first, first + size * stride, stride))
    return fits
