"""The ns-3 RDMA model's topology file: three counts, the switches' numbers, then a line for each link."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fabric.inputs.errors import InputError, located
from fabric.inputs.files import read_text
from fabric.inputs.units import parse_rate_bps, parse_time_ps
from fabric.topology.fabric import Fabric, check_size, join
from fabric.topology.graphs import any_graph

_LAYOUT = "node node rate delay error_rate, as in 0 1 100Gbps 1us 0"
_Lines = Iterator[tuple[int, list[str]]]


def is_ns3_topology(text: str) -> bool:
    first = next(_lines(text), (0, []))[1]
    return len(first) == 3 and all(map(_is_count, first))


def read_ns3_topology(path: Path) -> Fabric:
    """Hosts are numbered from 0 in the file's order, and keep the file's numbers in their names: node7."""
    lines = _lines(read_text(path))
    with located(path):
        nodes, switch_count, link_count = _read_counts(lines)
        switches = _read_switches(lines, nodes, switch_count)
        # As in the model, whatever follows the declared links is ignored.
        links = [_read_link(line, words, nodes) for _, (line, words) in zip(range(link_count), lines, strict=False)]
        if len(links) < link_count:
            raise InputError(f"declares {link_count} links but has {len(links)}; correct the first line's third number")
        file_numbers = np.concatenate([np.setdiff1d(np.arange(nodes), switches), switches]).astype(np.int64)
        ends, *properties = zip(*links, strict=True)
        ports = join(nodes, np.argsort(file_numbers)[np.array(ends)], *properties)
        return any_graph(nodes - switch_count, [f"node{number}" for number in file_numbers], ports)


def _lines(text: str) -> _Lines:
    for number, line in enumerate(text.split("\n"), start=1):
        # A space between a number and its unit does not start a column.
        if words := re.sub(r"(?<=\d)[^\S\t]+(?=[^\W\d_])", "", line.partition("#")[0]).split():
            yield number, words


def _is_count(word: str) -> bool:
    return word.isascii() and word.isdecimal() and len(word) < 12


def _read_counts(lines: _Lines) -> tuple[int, int, int]:
    line, words = next(lines, (1, []))
    if len(words) != 3 or not all(map(_is_count, words)):
        raise InputError(f"line {line}: expected the numbers of nodes, switches and links, as in 5 1 4")
    nodes, switches, links = map(int, words)
    if switches >= nodes or links == 0:
        raise InputError(f"line {line}: there are no hosts or no links; the count of nodes includes the switches")
    with located(f"line {line}"):
        check_size(nodes, links)
    return nodes, switches, links


def _read_switches(lines: _Lines, nodes: int, count: int) -> list[int]:
    switches: list[int] = []
    line = 1
    while len(switches) < count:
        line, words = next(lines, (line, ["the end"]))
        switches += [_node(line, word, nodes) for word in words]
    if len(switches) > count or len(set(switches)) < count:
        raise InputError(f"line {line}: expected the numbers of {count} different switches, as the first line says")
    return sorted(switches)


def _read_link(line: int, words: list[str], nodes: int) -> tuple[list[int], float, int, float]:
    if len(words) not in (4, 5):
        raise InputError(f"line {line}: expected a link: {_LAYOUT}")
    ends = [_node(line, word, nodes) for word in words[:2]]
    try:
        rate_bps, delay_ps, loss_rate = parse_rate_bps(words[2]), parse_time_ps(words[3]), float([*words, "0"][4])
    except ValueError as error:
        raise InputError(f"line {line}: {error} (a link is {_LAYOUT})") from None
    if not 0 <= loss_rate < 1:
        raise InputError(f"line {line}: the error rate is {words[4]}; give a share from 0 up to, but not, 1")
    return ends, rate_bps, delay_ps, loss_rate


def _node(line: int, word: str, nodes: int) -> int:
    if not _is_count(word) or int(word) >= nodes:
        raise InputError(
            f"line {line}: {word!r} is not a node; they go from 0 to {nodes - 1}, by the first line's count"
        )
    return int(word)
