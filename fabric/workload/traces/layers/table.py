"""The text of a layer table: the parallelism and its options, the number of layers, and the layers."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from decimal import Decimal
from enum import IntEnum
from pathlib import Path

from fabric.inputs.errors import InputError, located, suggest
from fabric.inputs.text import is_count, lines_of, read_lines, rows_of
from fabric.inputs.units import MAX_SIZE_BYTES, MAX_TIME_PS
from fabric.workload.trace import Kind
from fabric.workload.traces.common import MAX_RANKS, PS_PER_NS, Notes

TRANSFORMERS = ("HYBRID_TRANSFORMER", "HYBRID_TRANSFORMER_FWD_IN_BCKWD")
RECOMMENDERS = ("HYBRID_DLRM", "HYBRID_DLRM_ENHANCED")
_OF_A_LAYER = ("DATA", "MODEL", "HYBRID_DATA_MODEL", "HYBRID_MODEL_DATA")
_PARALLELISMS = (*_OF_A_LAYER, *TRANSFORMERS, *RECOMMENDERS, "HYBRID_CUSTOMIZED", "MICRO", "DISTRIBUTED_INFERENCE")
_KINDS = (Kind.ALLREDUCE, Kind.ALLGATHER, Kind.REDUCESCATTER, Kind.ALLTOALL, Kind.BROADCAST, Kind.REDUCE)
_COLLECTIVES = {kind.name + suffix: (kind, suffix) for suffix in ("", "_EP", "_DP_EP") for kind in _KINDS}
_SIMAI_OPTIONS = frozenset({"all_gpus", "ep", "expert_parallel_npu_group", "pp", "vpp", "ga", "pp_comm"})
_OPTIONS = _SIMAI_OPTIONS | {
    "model_parallel_npu_group",
    "checkpoints",
    "checkpoint_initiates",
    "dlrm_last_bottom_layer",
}
_GROUPED_DIGITS = re.compile(r"\+?[1-9][0-9]{0,2}\.[0-9]{3}")  # or a fraction, which no generator writes so
_NUMBER = re.compile(r"\+?[0-9]{1,30}(\.[0-9]{0,30})?([eE][-+]?[0-9]{1,2})?")
_OPTION = re.compile(r"([a-z_]+)(?: ?:)?((?: ?[-+\d]\S*)*)")
_COMMA_BETWEEN_CELLS = re.compile(r"(?<!\d),|,(?!\d)")
_ROW = re.compile(r"-?\d+( \S+ [A-Za-z_]+ \S+){3}")
_MAX_STAGES = 10**4
_MOST_TITLE_ROWS = 5
_COLUMNS = 12
_LAYOUT = "a name, -1, then a time, a collective and bytes for each of three phases, and an update time"


class Column(IntEnum):
    FORWARD = 0
    INPUT_GRADIENT = 1
    WEIGHT_GRADIENT = 2


@dataclass(frozen=True, slots=True)
class Phase:
    column: Column
    compute_ps: int
    collective: str  # as written
    kind: Kind | None
    suffix: str  # picks a group of experts
    size_bytes: int


@dataclass(frozen=True, slots=True)
class Layer:
    line: int
    name: str
    phases: tuple[Phase, ...]  # by column
    update_ps: int  # follows each of its collectives
    parallelism: str


@dataclass(frozen=True)
class Table:
    format: str
    parallelism: str
    layers: list[Layer]
    ranks: int | None
    tensor: int | None
    stages: int
    experts: int
    microbatches: int
    pipeline_bytes: int
    recomputed: dict[int, range]  # by layer: those whose forward pass is repeated before its backward pass
    last_bottom_layer: int

    def input_bytes(self, phase: Phase, members: int) -> int:
        is_whole = phase.kind == Kind.ALLGATHER and self.format == "simai"
        return -(-phase.size_bytes // members) if is_whole else phase.size_bytes

    def stated_members(self, phase: Phase) -> int | None:
        """The size of the phase's group, where that does not depend on the size of the job."""
        if phase.suffix:
            return self.experts if phase.suffix == "_EP" else None
        return self.tensor if phase.column != Column.WEIGHT_GRADIENT else None


def starts_as_table(head: str) -> bool:
    return _start_of(list(rows_of(lines_of(head)[:200]))) is not None


def _start_of(rows: list[tuple[int, list[str]]]) -> int | None:
    """The row of the parallelism, under any title. A misspelled one shows by the count and the layer below it."""
    for start in range(min(_MOST_TITLE_ROWS, len(rows) - 2) + 1):
        header, count, *layer = (words for _, words in rows[start : start + 3])
        if is_count(count[0]) and (header[0].upper() in _PARALLELISMS or (layer and _is_layer(layer[0]))):
            return start
    return None


def _is_layer(words: list[str]) -> bool:
    return bool(_ROW.match(" ".join(words[1:])))


def read_table(file: Path, notes: Notes) -> Table:
    rows = list(rows_of(read_lines(file)))
    with located(file):
        if (start := _start_of(rows)) is None:
            raise InputError("has no count of layers on its second line; add one")
        (first, cells), (second, (count, *_)), *body = rows[start:]
        header = _COMMA_BETWEEN_CELLS.sub(" ", " ".join(cells)).split() or [""]
        with located(f"line {first}"):
            parallelism = _known(header[0], _PARALLELISMS, "parallelism")
        if not int(count):
            raise InputError(f"line {second}: declares no layers; give their number")
        layers = [_layer(line, words, parallelism) for line, words in body[: int(count)]]
        if len(layers) < int(count):
            last = f", ending with {layers[-1].name} on line {layers[-1].line}" if layers else ""
            raise InputError(
                f"declares {count} layers but has {len(layers)}{last}; copy it again, or correct line {second}"
            )
        if surplus := sum(_is_layer(words) for _, words in body[len(layers) :]):
            notes.add(
                f"Layers beyond the count on line {second} are ignored, as the simulators do: {surplus:,} of them."
            )
        with located(f"line {first}"):
            return _table(parallelism, " ".join(header[1:]).lower(), layers, notes)


def _table(parallelism: str, header: str, layers: list[Layer], notes: Notes) -> Table:
    options = {key: values.split() for key, values in _OPTION.findall(header)}

    for key in [key for key, values in options.items() if values and key not in _OPTIONS][:1]:
        notes.add(f"The option {key[:60]!r} on the first line is not known, and is not used.")

    def count(key: str, most: int = MAX_RANKS) -> int | None:
        return (_number(" ".join(options[key]), key, most) or None) if key in options else None

    def listed(key: str) -> list[int]:
        numbers = [
            _number(word, key, len(layers) - 1 if at else MAX_RANKS) for at, word in enumerate(options.get(key, ["0"]))
        ]
        if not numbers or numbers[0] != len(numbers) - 1:
            raise InputError(f"{key} needs a count and then that many layers, as in {key}: 2 0 4")
        return numbers[1:]

    last_bottom_layer = 0
    if parallelism in RECOMMENDERS:
        words = options.get("dlrm_last_bottom_layer") or header.split() or [""]
        last_bottom_layer = _number(words[0], "the last bottom layer", len(layers) - 1)
    checkpoints, recomputing = sorted(listed("checkpoints")), listed("checkpoint_initiates")
    if recomputing and min(recomputing) < min(checkpoints, default=len(layers)):
        raise InputError(f"layer {min(recomputing)} has no checkpoint at or before it; add one to checkpoints")
    recomputed = {index: range(checkpoints[bisect_right(checkpoints, index) - 1], index) for index in recomputing}
    return Table(
        _format(parallelism, bool(options.keys() & _SIMAI_OPTIONS), bool(checkpoints), layers, notes),
        parallelism,
        layers,
        ranks=count("all_gpus"),
        tensor=count("model_parallel_npu_group"),
        stages=count("pp", _MAX_STAGES) or 1,
        experts=count("ep") or count("expert_parallel_npu_group") or 1,
        microbatches=count("ga") or 1,
        pipeline_bytes=_number(" ".join(options.get("pp_comm", "0")), "pp_comm", MAX_SIZE_BYTES),
        recomputed=recomputed if parallelism == "HYBRID_TRANSFORMER_FWD_IN_BCKWD" else {},
        last_bottom_layer=last_bottom_layer,
    )


def _format(parallelism: str, has_simai_options: bool, has_checkpoints: bool, layers: list[Layer], notes: Notes) -> str:
    """Which simulator the table was written for, since they differ on the size of an all-gather."""
    phases = [phase for layer in layers for phase in layer.phases]
    is_simai = (
        has_simai_options
        or any(phase.suffix for phase in phases)
        or (parallelism == "HYBRID_TRANSFORMER_FWD_IN_BCKWD" and not has_checkpoints)
        or (parallelism == "MICRO" and layers[0].name == "micro_test")  # as SimAI's generator names them
    )
    if any(phase.kind == Kind.ALLGATHER for phase in phases):
        notes.add(
            "The table is read as SimAI's, in which an all-gather's size is the gathered whole."
            if is_simai
            else "The table is read as ASTRA-sim's, in which an all-gather's size is one rank's shard. If it is "
            "SimAI's, add pp: 1 to its first line."
        )
    return "simai" if is_simai else "astra-sim"


def _layer(line: int, words: list[str], parallelism: str) -> Layer:
    is_customized = parallelism == "HYBRID_CUSTOMIZED"
    if len(words) > _COLUMNS + is_customized and "-1" in words[1:]:  # a name with spaces
        end = words.index("-1", 1)
        words = [" ".join(words[:end]), *words[end:]]
    with located(f"line {line}: {words[0][:60]}"):
        if len(words) != _COLUMNS + is_customized:
            expected = _LAYOUT + ", and the layer's parallelism" * is_customized
            raise InputError(f"has {len(words)} columns, not {_COLUMNS + is_customized}; give {expected}")
        phases = tuple(_phase(column, *words[2 + 3 * column : 5 + 3 * column]) for column in Column)
        own = _known(words[_COLUMNS], _OF_A_LAYER, "parallelism for a layer") if is_customized else parallelism
        return Layer(line, words[0], phases, _time_ps(words[11]), own)


def _phase(column: Column, time: str, collective: str, size: str) -> Phase:
    collective = _known(collective, ("NONE", *_COLLECTIVES), "collective")
    kind, suffix = _COLLECTIVES.get(collective, (None, ""))
    return Phase(column, _time_ps(time), collective, kind, suffix, _number(size, "a size", MAX_SIZE_BYTES))


def _known(word: str, names: tuple[str, ...], what: str) -> str:
    if word.upper() not in names:
        raise InputError(f"{word[:60]!r} is no {what}; {suggest(word, [name.lower() for name in names])}")
    return word.upper()


def _time_ps(word: str) -> int:
    return _number(word, "a time", MAX_TIME_PS // PS_PER_NS, PS_PER_NS)  # a cycle is a nanosecond in both simulators


def _number(word: str, what: str, most: int, scale: int = 1) -> int:
    if not _NUMBER.fullmatch(word) or _GROUPED_DIGITS.fullmatch(word) or Decimal(word) > most:
        raise InputError(f"{what} is {word[:60]!r}; give a number from 0 to {most:,}, with no unit or separators")
    return round(Decimal(word) * scale)
