"""One pass over a layer table, in the order in which the simulators take its phases."""

from dataclasses import replace
from functools import cache

from fabric.inputs.errors import InputError
from fabric.inputs.limits import check_operations
from fabric.workload.trace import Kind, Operation
from fabric.workload.traces.common import MAX_OPERATIONS, ROOT_ASSUMED, ROOTED, Notes
from fabric.workload.traces.layers.grid import Division, Grid
from fabric.workload.traces.layers.table import RECOMMENDERS, TRANSFORMERS, Column, Table

FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT = Column
Positions = tuple[int, ...]


def lay_out(table: Table, grid: Grid, notes: Notes) -> dict[int, list[Operation]]:
    """Every rank's operations. Ranks that have the same groups and peers share one list."""
    phases = table.stages * (len(Column) * len(table.layers) + sum(map(len, table.recomputed.values())))
    if phases > MAX_OPERATIONS:
        raise InputError(
            f"its stages run {phases:,} phases of layers in all, and the limit is {MAX_OPERATIONS:,}; give fewer "
            "layers, stages or checkpoint_initiates"
        )
    microbatches = _microbatches(table, notes)
    ranks: dict[int, list[Operation]] = {}
    for stage in range(table.stages):
        one_pass = _Pass(table, grid, notes, stage, microbatches)
        if not stage:
            check_operations((len(one_pass.operations) + 1) * grid.ranks, "give the job fewer ranks")
        ranks |= _for_ranks(one_pass, grid, range(stage * grid.stage_ranks, (stage + 1) * grid.stage_ranks))
    return ranks


def _for_ranks(one_pass: "_Pass", grid: Grid, ranks: range) -> dict[int, list[Operation]]:
    @cache
    def in_group(position: int, group: str) -> Operation:
        operation = one_pass.operations[position]
        root = grid.groups.get(group, (0,))[0] if operation.kind in ROOTED else None
        return replace(operation, group=group, peer=root)

    @cache
    def own_list(groups: tuple[tuple[Division, str], ...], rank: int) -> list[Operation]:
        operations, group_on = list(one_pass.operations), dict(groups)
        for position, division in one_pass.divisions.items():
            operations[position] = in_group(position, group_on[division])
        for position, offset in one_pass.peer_offsets.items():
            operations[position] = replace(operations[position], peer=rank + offset)
        return operations

    divisions = dict.fromkeys(one_pass.divisions.values())
    return {
        rank: own_list(
            tuple((division, grid.group(division, rank)) for division in divisions),
            rank if one_pass.peer_offsets else 0,
        )
        for rank in ranks
    }


def _microbatches(table: Table, notes: Notes) -> list[range]:
    """The layers of each microbatch that crosses the pipeline. A table lists one stage's work for all of them."""
    if table.stages == 1:
        return []
    names, count = [layer.name for layer in table.layers], table.microbatches
    starts = [index for index, name in enumerate(names) if name == "embedding_layer"]
    first = starts[0] if len(starts) == count else 0
    length = starts[1] - first if len(starts) == count > 1 else (len(names) - first) // count
    repeats = length and names[first : first + length * count] == names[first : first + length] * count
    if not (repeats and table.pipeline_bytes and table.parallelism in TRANSFORMERS):
        notes.add(
            f"The table gives no pp_comm, or does not repeat for each of its {count} microbatches. So its "
            f"{table.stages} pipeline stages run side by side, with no traffic or waiting between them."
        )
        return []
    notes.add(
        f"Each of the {table.stages} pipeline stages runs the whole table, and passes on pp_comm bytes for each "
        "microbatch: all forward, then all backward. Stages are not interleaved, whatever vpp says."
    )
    return [range(first + each * length, first + (each + 1) * length) for each in range(count)]


class _Pass:
    """The operations of a rank in one stage, with groups and peers still to be filled in."""

    def __init__(self, table: Table, grid: Grid, notes: Notes, stage: int, microbatches: list[range]) -> None:
        self.operations: list[Operation] = []
        self.divisions: dict[int, Division] = {}  # by position
        self.peer_offsets: dict[int, int] = {}
        self._table, self._grid, self._notes, self._stage = table, grid, notes, stage
        self._firsts, self._lasts = {each[0] for each in microbatches}, {each[-1] for each in microbatches}
        self._awaited: Positions = ()  # by whatever the processor does next
        self._queued: dict[Division, Positions] = {}  # the last exchange of weight gradients
        self._indices = range(len(table.layers))
        if table.parallelism == "MICRO":
            self._micro()
        elif table.parallelism in RECOMMENDERS:
            self._recommender()
        else:
            self._forward_pass()
            if table.parallelism == "DATA":
                self._data_backward_pass()
            elif table.parallelism in TRANSFORMERS:
                self._transformer_backward_pass()
            elif table.parallelism != "DISTRIBUTED_INFERENCE":
                self._hybrid_backward_pass()

    def _micro(self) -> None:
        if len(self._indices) > 1:
            self._notes.add("Every line of this MICRO table runs, in turn. The simulators run only the first.")
        for index in self._indices:
            self._awaited = self._issue(index, WEIGHT_GRADIENT) or self._awaited

    def _forward_pass(self) -> None:
        for index in self._indices:
            if index in self._firsts:
                self._pass_on(Kind.RECV, -1, index)
            self._block_on(index, FORWARD)
            if index in self._lasts:
                self._pass_on(Kind.SEND, +1, index)

    def _data_backward_pass(self) -> None:
        for index in reversed(self._indices):
            self._weight_gradient(index)
            if index:
                self._compute(index, INPUT_GRADIENT)

    def _hybrid_backward_pass(self) -> None:
        for index in reversed(self._indices):
            self._compute(index, INPUT_GRADIENT)
            exchange = self._issue(index, INPUT_GRADIENT) if index else ()
            self._weight_gradient(index)
            self._awaited += exchange

    def _transformer_backward_pass(self) -> None:
        for index in reversed(self._indices):
            if index in self._lasts:
                self._pass_on(Kind.RECV, +1, index)
            for repeated in self._table.recomputed.get(index, ()):
                self._block_on(repeated, FORWARD)
            self._block_on(index, INPUT_GRADIENT)
            self._weight_gradient(index)
            if index in self._firsts:
                self._pass_on(Kind.SEND, -1, index)

    def _recommender(self) -> None:
        """The embedding's exchanges overlap the bottom layers, in both directions."""
        table = self._table
        exchange: Positions = ()
        for index in self._indices:
            self._compute(index, FORWARD)
            if table.layers[index].phases[FORWARD].kind == Kind.ALLTOALL:
                exchange += self._issue(index, FORWARD)
            elif index == table.last_bottom_layer:
                self._awaited += exchange
        for index in reversed(self._indices):
            self._weight_gradient(index)
            if index:
                self._compute(index, INPUT_GRADIENT)
            if index == table.last_bottom_layer + 1:
                self._issue(0, INPUT_GRADIENT)  # only the end of the pass waits for it

    def _block_on(self, index: int, column: Column) -> None:
        self._compute(index, column)
        self._awaited = self._issue(index, column) or self._awaited

    def _weight_gradient(self, index: int) -> None:
        self._compute(index, WEIGHT_GRADIENT)
        self._issue(index, WEIGHT_GRADIENT)

    def _compute(self, index: int, column: Column) -> None:
        if duration_ps := self._table.layers[index].phases[column].compute_ps:
            self._awaited = self._add(Operation(Kind.COMPUTE, self._name(index, column), self._awaited, duration_ps))

    def _issue(self, index: int, column: Column) -> Positions:
        """Starts the phase's collective, if it has one. Returns what to wait for to have its result."""
        layer = self._table.layers[index]
        phase, name, after = layer.phases[column], self._name(index, column), self._awaited
        if phase.kind is None or not phase.size_bytes:
            return ()
        division = self._grid.division(layer, phase)
        if division.size == 1:
            self._notes.add(f"Each {division.role}-parallel group has one rank, so its collectives are left out.")
            return ()
        if phase.kind in ROOTED:
            self._notes.add(ROOT_ASSUMED)
        if column == WEIGHT_GRADIENT:
            after = tuple(sorted({*after, *self._queued.get(division, ())}))
            self._queued[division] = (len(self.operations),)
        self.divisions[len(self.operations)] = division
        done = self._add(Operation(phase.kind, name, after, 0, self._table.input_bytes(phase, division.size)))
        return self._add(Operation(Kind.GAP, f"{name} update", done, layer.update_ps)) if layer.update_ps else done

    def _pass_on(self, kind: Kind, direction: int, index: int) -> None:
        if 0 <= self._stage + direction < self._table.stages:
            self.peer_offsets[len(self.operations)] = direction * self._grid.stage_ranks
            name = f"line {self._table.layers[index].line} pipeline"
            done = self._add(Operation(kind, name, self._awaited, 0, self._table.pipeline_bytes))
            if kind == Kind.RECV:
                self._awaited = done

    def _add(self, operation: Operation) -> Positions:
        self.operations.append(operation)
        return (len(self.operations) - 1,)

    def _name(self, index: int, column: Column) -> str:
        layer = self._table.layers[index]
        return f"line {layer.line} {layer.name} {column.name.lower().replace('_', ' ')}"
