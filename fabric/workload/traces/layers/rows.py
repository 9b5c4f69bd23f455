"""A layer table's text as rows of words, whether a generator wrote it or a spreadsheet."""

import re

from fabric.inputs.ns3_text import rows_of

COLUMNS = 12
# A spreadsheet pads the line that holds the count of layers.
_PADDED_COUNT = re.compile(r'^"?\d+"?([,;])(?:\1|"|[^\S\n])*$', re.MULTILINE)


def rows_of_table(text: str) -> list[tuple[int, list[str]]]:
    """With their line numbers. A layer's name may have spaces, if it is a cell of its own."""
    padded = _PADDED_COUNT.search(text)
    lines = text.replace(padded[1] if padded else "\t", "\t").replace('"', "").split("\n")
    return [(number, _with_whole_name(lines[number - 1], words)) for number, words in rows_of("\n".join(lines))]


def _with_whole_name(line: str, words: list[str]) -> list[str]:
    first, *others = line.split("\t")
    name = first.split()
    is_cell = len(name) > 1 and sum(bool(cell.strip()) for cell in others) >= COLUMNS - 1 and ":" not in first
    return [" ".join(name), *words[len(name) :]] if is_cell else words
