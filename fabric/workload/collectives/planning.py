"""Gives each of a job's ops its role and protocol, and adds the ranks that do its sums in switches."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import numpy as np

from fabric.inputs.garbage import collector_paused
from fabric.inputs.limits import WRITTEN_PASS_BYTES
from fabric.inputs.units import format_size
from fabric.jit.records import concatenate, new_table
from fabric.scenario.collectives import Mpi, Nccl
from fabric.scenario.traffic import Job
from fabric.workload.collectives.group import Group
from fabric.workload.collectives.library import Choice, Communicator, Library
from fabric.workload.collectives.machine import Machine
from fabric.workload.collectives.mpi import FujitsuMpi
from fabric.workload.collectives.named import Textbook, UsersFile
from fabric.workload.collectives.nccl.library import NcclLibrary
from fabric.workload.collectives.tables import Costs, Tables, check_passes
from fabric.workload.collectives.turns import in_turn
from fabric.workload.columns import distinct_rows
from fabric.workload.graphs import Graphs
from fabric.workload.program import STORAGE_QUEUE_PAIR, Op
from fabric.workload.trace import Kind

_ALONE = Choice(lambda group: None, None, {})
_SHAPE_OF_PIECES = ("piece_bytes", "most_pieces", "slots")  # all that a reducer's protocol keeps


class JobPlanner:
    def __init__(self, job: Job, hosts: np.ndarray, machine: Machine, tables: Tables, folder: Path) -> None:
        """`folder` is where a user's file is looked for."""
        self._job, self._hosts, self._machine, self._tables = job, hosts, machine, tables
        self.algorithm = job.algorithm or ("auto" if job.nccl or job.mpi or machine.has_library(hosts) else "ring")
        self._library = _library_of(self.algorithm, job, machine, folder)
        self._teams: dict[bytes, Communicator] = {}
        self._written: dict[Hashable, tuple[int, list[int]]] = {}  # the first role, and the reducers' switches
        self._sizes: dict[tuple[Kind, str], list[int]] = defaultdict(list)
        self._lacks_pxn, self._first_reducer = False, len(hosts)
        self.reducer_hosts: list[int] = []
        self.picks: list[dict[str, str]] = []

    def plan(self, graphs: Graphs) -> Graphs:
        ops, self._first_reducer = graphs.ops, int(graphs.ops["rank"][-1]) + 1
        self._plan_sends(graphs)
        joined = np.flatnonzero(ops["kind"] >= Kind.ALLREDUCE)
        members_at, member = ops["members_at"][joined], ops["member"][joined]
        starts = np.sort(members_at[member == 0])
        examples, sizes = ops.take(graphs.members[starts]), np.zeros(len(starts), np.int64)
        numbers = np.zeros(len(graphs.members), np.int32)
        numbers[starts] = np.arange(len(starts))
        meeting_of = numbers[members_at]
        np.maximum.at(sizes, meeting_of, ops["size_bytes"][joined])
        traits = examples["queue_pair"], examples["kind"], examples["root"], sizes
        example_of, sort_of = distinct_rows(*traits)
        distinct = np.stack([trait[example_of] for trait in traits], axis=1)
        roles, protocols = np.zeros((2, len(distinct)), int)
        summed = [new_table(Op, 0)] * len(distinct)
        for sort, ((_, kind, root, size_bytes), example) in enumerate(
            zip(distinct.tolist(), examples[example_of], strict=True)
        ):
            ranks = ops["rank"][graphs.members[example["members_at"] :][: example["members"]]]
            choice, roles[sort], switches = self._choose(self._hosts[ranks], Kind(kind), root, size_bytes)
            protocols[sort] = self._tables.add_protocol(choice.costs)
            if switches:
                summed[sort] = self._reducer_ops(example, choice, roles[sort], switches)
        ops["role"][joined] = roles[sort_of][meeting_of] + member
        ops["protocol"][joined] = protocols[sort_of][meeting_of]
        if any(map(len, summed)):
            graphs = _with_reducer_ops(graphs, starts, sort_of, summed)
        return in_turn(graphs) if self._library.takes_turns else graphs

    @property
    def library_name(self) -> str | None:
        return {NcclLibrary: "NCCL", FujitsuMpi: "Fujitsu MPI"}.get(type(self._library))

    def methods(self) -> list[tuple[str, str]]:
        """Collectives of a range of sizes, and what was picked for them."""
        methods = []
        for (kind, method), sizes in sorted(self._sizes.items(), key=lambda item: (item[0][0], min(item[1]))):
            span = " to ".join(dict.fromkeys(format_size(size) for size in (min(sizes), max(sizes))))
            methods.append((f"{kind.label} of {span}", method))
        return methods

    def notes(self) -> list[str]:
        """Whose costs it has, and the keys that went unused."""
        notes = []
        if isinstance(self._library, NcclLibrary):
            notes.append(
                f"NCCL's costs are the {self._machine.hardware['gpu'].upper()}'s, unless the server's keys differ."
            )
            pinned = self._job.nccl and self._job.nccl.algorithm
            if pinned and all(pick["algorithm"] != pinned for pick in self.picks):
                notes.append(f'none of its collectives can use nccl.algorithm = "{pinned}" on these GPUs.')
        if self._lacks_pxn:
            notes.append("PXN is off for the groups that do not have the same GPUs in every server.")
        if isinstance(self._library, FujitsuMpi):
            notes.append("MPI's costs are those of a Fugaku node, unless its mpi keys differ.")
        for key, library in (("nccl", NcclLibrary), ("mpi", FujitsuMpi)):
            if getattr(self._job, key) and not isinstance(self._library, library):
                fabrics = "a torus" if key == "mpi" else "a fabric of switches"
                notes.append(f'its {key} keys are unused, as they are for algorithm = "auto" on {fabrics}.')
        return notes

    def _plan_sends(self, graphs: Graphs) -> None:
        ops = graphs.ops
        is_transfer = (ops["kind"] == Kind.SEND) | (ops["kind"] == Kind.RECV)
        transfers = np.flatnonzero(is_transfer & (ops["queue_pair"] != STORAGE_QUEUE_PAIR))
        pairs = self._hosts[ops["rank"][graphs.members[ops["members_at"][transfers, None] + np.arange(2)]]]
        sizes, servers = ops["size_bytes"][transfers], self._machine.server[pairs]
        examples, sort_of = distinct_rows(sizes, servers[:, 0] == servers[:, 1])
        costs = map(self._library.send_costs, map(self._team, pairs[examples]), sizes[examples].tolist())
        protocols = [self._tables.add_protocol(self._within(self._hosts, each)) for each in costs]
        ops["role"][transfers], ops["protocol"][transfers] = ops["member"][transfers], np.array(protocols, int)[sort_of]

    def _team(self, hosts: np.ndarray) -> Communicator:
        return self._teams.setdefault(hosts.tobytes(), Communicator(self._machine, self._job, self._hosts, hosts))

    def _choose(self, hosts: np.ndarray, kind: Kind, root: int, size_bytes: int) -> tuple[Choice, int, list[int]]:
        communicator = self._team(hosts)
        runs_as = Kind.ALLREDUCE if kind is Kind.BARRIER else kind
        choice = self._library.choose(communicator, runs_as, size_bytes) if len(hosts) > 1 else _ALONE
        choice = replace(choice, costs=self._within(hosts, choice.costs))
        if choice.note:
            self._sizes[kind, choice.note].append(size_bytes)
        if choice.pins and choice.pins not in self.picks:
            self.picks.append(choice.pins)
        key = runs_as, root, communicator.servers, choice.key
        if key not in self._written:
            check_passes(len(hosts) * choice.passes, WRITTEN_PASS_BYTES)
            group = Group(len(hosts), root, communicator.servers)
            with collector_paused():
                choice.write(group)
                self._written[key] = self._tables.add_group(group), list(group._reducers)
        return choice, *self._written[key]

    def _within(self, hosts: np.ndarray, costs: Costs) -> Costs:
        """PXN may borrow only the NICs of the group's own GPUs."""
        if not costs.get("keeps_to_rails") or self._machine.is_on_same_rails(hosts):
            return costs
        self._lacks_pxn = True
        return costs | {"keeps_to_rails": False}

    def _reducer_ops(self, example: np.void, choice: Choice, first_seat: int, switches: list[int]) -> np.ndarray:
        hosts = [self._machine.reducer_host(switch) for switch in switches]
        self.reducer_hosts += [host for host in hosts if host not in self.reducer_hosts]
        ops = new_table(Op, len(hosts))
        for name in ("kind", "size_bytes", "members", "queue_pair"):
            ops[name] = example[name]
        ops["rank"] = [self._first_reducer + self.reducer_hosts.index(host) for host in hosts]
        ops["member"] = example["members"] + np.arange(len(hosts))
        ops["role"] = first_seat + ops["member"]
        costs = {name: value for name, value in choice.costs.items() if name in _SHAPE_OF_PIECES}
        ops["protocol"] = self._tables.add_protocol(costs)
        return ops


def _library_of(name: str, job: Job, machine: Machine, folder: Path) -> Library:
    if name.endswith(".py"):
        return UsersFile(folder / Path(name).expanduser())
    if name != "auto":
        return Textbook(name)
    if machine.fabric.hosts_forward:
        return FujitsuMpi(job.mpi or Mpi())
    return NcclLibrary(job.nccl or Nccl(), machine)


def _with_reducer_ops(graphs: Graphs, starts: np.ndarray, sorts: np.ndarray, summed: list[np.ndarray]) -> Graphs:
    """Collectives are given by where their members start, and their sort; `summed` has each sort's reducers' ops.

    A collective that has any gets a new, longer run of members.
    """
    ops, counts = graphs.ops, np.array([len(own) for own in summed])
    starts, sorts = starts[counts[sorts] > 0], sorts[counts[sorts] > 0]
    sizes, more = ops["members"][graphs.members[starts]], counts[sorts]
    members = graphs.members[_runs(starts, sizes)]
    added = concatenate(summed).take(_runs((np.cumsum(counts) - counts)[sorts], more))
    order = np.argsort(added["rank"], kind="stable")
    new_starts = np.cumsum(sizes + more) - sizes - more
    runs = np.empty(len(members) + len(added), graphs.members.dtype)
    runs[_runs(new_starts, sizes)], runs[_runs(new_starts + sizes, more)] = members, len(ops) + np.argsort(order)
    ops["members_at"][members] = np.repeat(len(graphs.members) + new_starts, sizes)
    added["members_at"] = np.repeat(len(graphs.members) + new_starts, more)
    return replace(graphs, ops=concatenate([ops, added.take(order)]), members=np.append(graphs.members, runs))


def _runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """So many numbers from each start, end to end."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
