"""Paragraphs and tables for the page."""

import textwrap
from collections.abc import Iterable, Sequence


def paragraphs(text: str, indent: str = "") -> str:
    pieces = (" ".join(piece.split()) for piece in text.split("\n\n"))
    return "\n\n".join(textwrap.fill(piece, 120, subsequent_indent=indent, break_on_hyphens=False) for piece in pieces)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])
