"""Edge lists: two nodes on a line, then perhaps networkx's attributes, a weight, or a rate and a delay."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from fabric.inputs.cdf import is_whole_cdf
from fabric.inputs.errors import InputError
from fabric.inputs.text import MAX_LINE_CHARACTERS, has_semicolons
from fabric.inputs.units import measure_of, readings_of
from fabric.topology.files.listing import End, Listing, assign_roles, each_once, in_natural_order, some
from fabric.topology.files.quantities import CableReader, infiniband_rate_bps, is_number

# networkx writes the nodes of a grid as tuples, spaces and all.
_NODE = r"""(\((?:[^()]|\([^()]*\))*+\)|"[^"]+"|[^\s,;|{}#="<>]++)"""
_EDGE = re.compile(rf"{_NODE}(\s++(?:--|<?->|-)\s++|[\s,;|]++){_NODE}(?:[\s,;|]++(.*))?")
# A value may have its unit after a space. It may have a comma too, unless commas part the values.
_VALUE = r'(?:"[^"]*"|[^\s,;|]{})++(?: (?=[^\W\d])(?![^\s,;|]*[=\d])[^\s,;|]+)?'
_VALUE_AMONG_COMMAS = re.compile(_VALUE.format(r"|(?<=\d)[^\S \t](?=\d)"))
_VALUE_AMONG_SPACES = re.compile(_VALUE.format(r"|(?<=\d)(?:,|[^\S \t])(?=\d)"))
_HEADER = re.compile(
    r"(?:source|src|from|node_?a)\s+(?:target|dst|dest|destination|to|node_?b)((?:\s++[a-z]\S*+)*)", re.IGNORECASE
)
_MAX_VALUES = 3
_LINES_TO_RECOGNISE = 200

_Edge = tuple[str, str, dict[str, str]]


def recognises(lines: list[str]) -> bool:
    """Two words on a line could be anything, so most lines must be edges, and some must meet."""
    texts = [text for _, text in islice(_contents(lines), _LINES_TO_RECOGNISE) if not _HEADER.fullmatch(text)]
    parsed = [_edge(text) for text in texts]
    edges = [edge for edge in parsed if edge]
    nodes = [node for edge in edges for node in edge[:2]]
    has_attributes = any(edge[2].keys() - {"weight"} for edge in edges) or any("{}" in text for text in texts)
    is_other_table = bool(texts) and not parsed[0] and sum(map(texts[0].count, ",;|")) > 1
    look_linked = len(set(nodes)) < len(nodes) or has_attributes
    return 2 * len(edges) > len(parsed) and look_linked and not is_other_table and not is_whole_cdf(lines)


def read(lines: list[str]) -> Listing:
    listing = Listing()
    names: list[str] = []
    edges: dict[int, _Edge | None] = {}
    for line, text in _contents(lines):
        if header := _HEADER.fullmatch(text):
            names = header[1].split()
        else:
            edges[line] = _edge(text, names)
    if titles := _titles(lines, edges):
        listing.notes.append(f"Lines above the edges are taken for a title: line {some(list(map(str, titles)))}.")
    reader = CableReader(listing, has_semicolons(lines))
    for line, edge in islice(edges.items(), len(titles), None):
        if edge is None:
            raise InputError(f"line {line}: is no link; give two nodes, or more as in host0 leaf0 100Gbps 1us")
        reader.add(line, End(edge[0]), End(edge[1]), edge[2])
    listed = reader.finish()
    listing.cables = each_once(listed, listing.problems)
    if len(listing.cables) < len(listed):
        listing.notes.append("An edge that is listed in both directions is taken for one link.")
    assign_roles(listing, in_natural_order({end.node for cable in listed for end in (cable.near, cable.far)}), {})
    return listing


def _titles(lines: list[str], edges: dict[int, _Edge | None]) -> list[int]:
    """The first lines, as long as they name no node of another line. One that reads as an edge needs a blank below."""
    uses = Counter(node for edge in edges.values() if edge for node in edge[:2])

    def is_title(line: int) -> bool:
        if edge := edges[line]:
            is_apart = uses[edge[0]] + uses[edge[1]] == 2 and not "".join(lines[line : line + 1]).strip(" \t,;|")
            return is_apart and edge[0].isalpha()
        return not any(uses[word] for word in re.findall(r"[^\s,;|]+", lines[line - 1])[:2])

    titles = list(takewhile(is_title, edges))
    return titles if len(titles) < len(edges) else []


def _contents(lines: list[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, start=1):
        content = line.strip()
        if not content.endswith("}") or content.startswith("#"):  # an attribute may hold a colour, as '#ff0000'
            content = content.partition("#")[0].strip()
        if content.strip(",;|") and not content.startswith(("%", "//")):
            yield number, content


def _edge(text: str, names: Sequence[str] = ()) -> _Edge | None:
    """`names` are those that a header gives the values."""
    if len(text) > MAX_LINE_CHARACTERS or not (match := _EDGE.fullmatch(text)):
        return None
    near, between, far, rest = match.groups("")
    if rest.startswith("{"):
        attributes = _dictionary(rest)
    else:
        values = [
            word.strip('"') for word in (_VALUE_AMONG_COMMAS if "," in between else _VALUE_AMONG_SPACES).findall(rest)
        ]
        is_named = len(values) == len(names) and "=" not in rest
        attributes = dict(zip(names, values, strict=True)) if is_named else _by_unit(values)
    return (
        (near.strip('"'), far.strip('"'), attributes) if attributes is not None and (near + far).isprintable() else None
    )


def _dictionary(text: str) -> dict[str, str] | None:
    if text == "{}":
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, mode="eval").body
        if isinstance(tree, ast.Dict):
            return {_literal(key): _literal(value) for key, value in zip(tree.keys, tree.values, strict=True) if key}
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    return None


def _literal(node: ast.expr) -> str:
    if isinstance(node, ast.Call) and len(node.args) == 1:  # numpy's numbers are written as np.float64(1.5)
        node = node.args[0]
    return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)


def _by_unit(words: list[str]) -> dict[str, str] | None:
    """Values with no names are told apart by their units. A bare number is networkx's weight."""
    attributes = {}
    for word in words:
        name, equals, value = word.partition("=")
        if equals:
            attributes[name] = value.strip('"')
        elif is_number(word):
            attributes["weight"] = word
        elif (quantity := _quantity(word)) and quantity not in attributes:
            attributes[quantity] = word
        else:
            return None
    return attributes if sum("=" not in word for word in words) <= _MAX_VALUES else None


def _quantity(word: str) -> str | None:
    if word[:1].isdecimal() or infiniband_rate_bps(word):
        return "delay" if measure_of(readings_of(word)[1]) == "time" else "rate"
    return None
