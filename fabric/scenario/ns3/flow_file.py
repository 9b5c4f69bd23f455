"""Flow files of the ns-3 RDMA model and its forks: a count, then a line for each flow, in one of three layouts."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fabric.inputs.errors import InputError, located
from fabric.inputs.notation import THREE_DECIMALS, Notation, are_plain
from fabric.inputs.text import Rows, below_titles, has_semicolons, is_count, lines_of, read_lines, rows_of
from fabric.inputs.units import MAX_SIZE_BYTES, MAX_TIME_PS, PS_PER_S, readings_of

LAYOUTS = {
    "hpcc": ("src", "dst", "priority", "dport", "bytes", "start_s"),
    "conweave": ("src", "dst", "priority", "bytes", "start_s"),
    "ns3-rdma": ("src", "dst", "priority", "packets", "start_s", "stop_s"),
}
USUAL_PAYLOAD_BYTES = 1000
_LAST_PORT = 2**16 - 1
_LIMITS = {"src": 2**31, "dst": 2**31, "priority": 7, "dport": _LAST_PORT, "bytes": MAX_SIZE_BYTES, "packets": 2**32}
_EXPECTED = "src dst priority dport bytes start_s, as in 0 1 3 100 1000000 2.0"


@dataclass(frozen=True)
class FlowList:
    layout: str
    columns: dict[str, np.ndarray]  # those of the layout
    lines: np.ndarray
    was_ambiguous: bool
    surplus: int  # flows beyond the declared count, which the model does not read

    def __len__(self) -> int:
        return len(self.lines)

    def sizes_bytes(self, payload_bytes: int) -> np.ndarray:
        return self.columns["packets"] * payload_bytes if self.layout == "ns3-rdma" else self.columns["bytes"]


def is_ns3_flows(head: str) -> bool:
    rows = rows_of(lines_of(head))
    first, second = (next(below_titles(rows), (0, []))[1] for _ in range(2))
    return len(first) == 1 and is_count(first[0]) and _is_flow(second)


def describe_ns3_flows(path: Path) -> dict[str, Any]:
    flows = read_ns3_flows(path)
    assumptions = [f"{flows.surplus:,} flows beyond the first line's count are ignored."] if flows.surplus else []
    found: dict[str, Any] = {"format": "ns3", "kind": "flows", "layout": flows.layout, "flows": len(flows)}
    found["bytes"] = sum(flows.sizes_bytes(USUAL_PAYLOAD_BYTES).tolist())
    if flows.layout == "ns3-rdma":
        found["packets"] = int(flows.columns["packets"].sum())
        assumptions.append(f"Sizes are in packets, taken as {USUAL_PAYLOAD_BYTES:,} bytes; a config sets the payload.")
    return found | {"assumptions": assumptions}


def read_ns3_flows(path: Path, if_ambiguous: str | None = None) -> FlowList:
    """`if_ambiguous` is the layout to take when the numbers fit both layouts of six columns."""
    written = read_lines(path)
    rows = below_titles(rows_of(written))
    with located(path):
        line, words = next(rows, (1, []))
        if len(words) != 1 or not is_count(words[0]):
            raise InputError(f"line {line}: expected the number of flows, alone on its line")
        count = int(words[0])
        if (table := _as_generated(written[line:], count)) is not None:
            lines, rows = np.arange(line + 1, line + 1 + count), rows_of(written[line + count :])
            fifth_cells: Iterable[str] = (row.split()[4] for row in islice(written, line, line + count))
            notation = None
        else:
            lines, cells = _cells(below_titles(rows), count)
            width, notation = len(cells) // count if count else 6, Notation(cells, has_semicolons(written))
            table = np.column_stack([_numbers(cells[at::width], lines, notation, at < 4) for at in range(width)])
            fifth_cells = cells[4::6]
        layouts = _layouts(table, fifth_cells)
        if len(layouts) > 1 and if_ambiguous is None and count:
            raise InputError(
                f"line {lines[0]}: could be HPCC's layout (... dport bytes start_s) or ns3-rdma's (... packets start_s "
                "stop_s); run its config file, which settles that"
            )
        layout = if_ambiguous if if_ambiguous in layouts else layouts[0]
        if layout == "hpcc" and notation:  # now that the fifth column is known to be whole
            table[:, 4] = _numbers(cells[4::6], lines, notation, is_whole=True)
        columns = {name: _checked(name, table[:, at], layout, lines) for at, name in enumerate(LAYOUTS[layout])}
        for row in np.flatnonzero(columns["src"] == columns["dst"])[:1]:
            raise InputError(f"line {lines[row]}: node {columns['src'][row]} sends to itself; give another dst")
        return FlowList(layout, columns, lines, len(layouts) > 1, sum(_is_flow(words) for _, words in rows))


def _as_generated(written: list[str], count: int) -> np.ndarray | None:
    """The table, if its lines hold nothing but numbers that read the same in any notation. Far quicker."""
    text = "\n".join(written[:count])
    others = text.encode(errors="replace").translate(None, b"0123456789. \t\n")
    if text.strip() and not others and not THREE_DECIMALS.search(text):
        with suppress(ValueError):
            table = np.loadtxt(written[:count], ndmin=2)
            return table if table.shape in ((count, 5), (count, 6)) else None
    return None


def _cells(rows: Rows, count: int) -> tuple[np.ndarray, list[str]]:
    """The flows' lines, and their words end to end."""
    lines: list[int] = []
    cells: list[str] = []
    for line, words in islice(rows, count):
        if len(words) not in (5, 6) or (lines and len(words) * len(lines) != len(cells)):
            expected = f"{len(cells) // len(lines)} columns, as above" if lines else _EXPECTED
            raise InputError(f"line {line}: expected flow {len(lines) + 1:,} of {count:,}: {expected}")
        lines.append(line)
        cells += words
    if len(lines) < count:
        raise InputError(f"declares {count:,} flows but has {len(lines):,}; correct the first line")
    return np.array(lines, np.int64), cells


def _is_flow(words: list[str]) -> bool:
    return len(words) in (5, 6) and all(map(is_count, words[:3])) and all(readings_of(word)[0] for word in words[3:])


def _numbers(cells: list[str], lines: np.ndarray, notation: Notation, is_whole: bool) -> np.ndarray:
    with suppress(ValueError):
        if are_plain("\n".join(cells)):
            return np.array(cells, np.float64)
    numbers = []
    for line, cell in zip(lines, cells, strict=True):
        try:
            numbers.append(notation.number(cell, is_whole))
        except ValueError as error:
            raise InputError(f"line {line}: {error}") from None
    return np.array(numbers)


def _layouts(table: np.ndarray, fifth_cells: Iterable[str]) -> list[str]:
    """Those that the numbers allow; if none does, HPCC's, whose checks then name the fault."""
    if table.shape[1] == 5:
        return ["conweave"]
    if not (table[:, 4] < table[:, 5]).all():  # a stop comes after its start
        return ["hpcc"]
    # HPCC's reader takes no decimal point in a size, and a port has 16 bits.
    could_be_hpcc = (
        not any("." in cell or "," in cell or "e" in cell for cell in fifth_cells) and (table[:, 3] <= _LAST_PORT).all()
    )
    return ["hpcc", "ns3-rdma"] if could_be_hpcc else ["ns3-rdma"]


def _checked(name: str, values: np.ndarray, layout: str, lines: np.ndarray) -> np.ndarray:
    is_whole, most = name in _LIMITS, _LIMITS.get(name, MAX_TIME_PS // PS_PER_S)
    is_good = (values >= 0) & (values <= most) & ((np.floor(values) == values) | (not is_whole))
    for row in np.flatnonzero(~is_good)[:1]:
        raise InputError(
            f"line {lines[row]}: {name} is {values[row]:.15g}; give a {'whole ' * is_whole}number from 0 to {most:,} "
            f"(the columns are read as {' '.join(LAYOUTS[layout])})"
        )
    return values.astype(np.int64) if is_whole else values
